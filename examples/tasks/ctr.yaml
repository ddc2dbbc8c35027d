# 1,000 devices learn to predict clicks. Their updates reach the cloud along a curve, and a tenth are lost.
id: ctr
rounds: 10
operators:
  - {use: logistic-regression, with: {learning_rate: 0.01, epochs: 10}}
datasets:
  ads: {synthetic: {rows_per_device: 20}}
fleet:
  - {grade: high, dataset: ads, devices: 600}
  - {grade: low, dataset: ads, devices: 400}
strategy:
  curves:
    - {f: "normal(t, 0, 1)", domain: [0, 4], over: 300ms}
  dropout: 0.1
