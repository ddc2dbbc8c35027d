id: clicks
rounds: 100
bundle: {cpu: 0.25, memory: 128MB}
operators:
  - {use: logistic-regression, with: {learning_rate: 0.01, epochs: 10}}
datasets:
  ads: {synthetic: {rows_per_device: 20}}
fleet:
  - {grade: high, dataset: ads, devices: 1200, bundles: 1}
  - {grade: low, dataset: ads, devices: 800, bundles: 1}
strategy:
  curves: [{f: "normal(t, 0, 1)", domain: [0, 4], over: 3s}]
  dropout: 0.1
