# Figure 6: where a device is played does not change the model.
#
#   deviceflow run examples/paper/fig6.yaml --vary 'fleet[*].logical=100%,75%,50%,25%,0%'
id: fig6
rounds: 10
operators:
  - {use: logistic-regression, with: {learning_rate: 0.001, epochs: 10}}
datasets:
  ads: {synthetic: {rows_per_device: 20}}
fleet:
  - {grade: high, dataset: ads, devices: 100, phones: 2, logical: 50%}
  - {grade: low, dataset: ads, devices: 100, phones: 2, logical: 50%}
