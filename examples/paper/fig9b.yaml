# Figure 9b: devices that click more answer sooner, and the cloud aggregates each minute.
id: fig9b
rounds: 20
clock: virtual
operators: [{use: logistic-regression, with: {learning_rate: 0.001, epochs: 10}}]
datasets:
  # Half of all rows are clicks, so that accuracy means something, and devices differ in their click rates.
  ads: {synthetic: {rows_per_device: 20, click_rate: 0.5, spread: 1}}
fleet: [{grade: any, dataset: ads, devices: 1000}]
order: high_click_rate
strategy: {curves: [{f: "normal(t, 0, 1)", domain: [0, 10], over: 10m}]} # t is in minutes
cloud: {aggregate: {every: 1m}}
