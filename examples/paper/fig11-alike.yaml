# Figure 11: dropout, when all devices have the same distribution. The click rate is the mean of fig11-split.yaml.
id: fig11-alike
rounds: 30
clock: virtual
operators: [{use: logistic-regression, with: {learning_rate: 0.001, epochs: 10}}]
datasets: {ads: {synthetic: {rows_per_device: 20, click_rate: 0.66}}}
fleet: [{grade: any, dataset: ads, devices: 1000}]
strategy: {dropout: 0}
cloud: {aggregate: {every: 30s}}
