# Figure 11: dropout, when 70% of the devices mostly click and 30% mostly do not.
id: fig11-split
rounds: 30
clock: virtual
operators: [{use: logistic-regression, with: {learning_rate: 0.001, epochs: 10}}]
datasets:
  ads:
    synthetic:
      rows_per_device: 20
      groups: [{share: 0.7, click_rate: 0.9}, {share: 0.3, click_rate: 0.1}]
fleet: [{grade: any, dataset: ads, devices: 1000}]
strategy: {dropout: 0}
cloud: {aggregate: {every: 30s}}
