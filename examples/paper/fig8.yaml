# Figure 8: how long a round takes on this machine, through the proxy and the aggregator on sockets.
id: fig8
rounds: 2
operators: [{use: logistic-regression, with: {learning_rate: 0.001, epochs: 10}}]
datasets: {ads: {synthetic: {rows_per_device: 20}}}
fleet: [{grade: any, dataset: ads, devices: 100}]
