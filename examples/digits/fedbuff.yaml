# FedBuff: ten devices are always at work, and every five updates make a model.
id: fedbuff
rounds: 1000
duration: 30m
clock: virtual
model: {run: [python3, mlp.py]}
operators: [{run: [python3, mlp.py]}]
files: [digits.csv.gz]
datasets: {digits: {labels: digits.csv.gz, dirichlet: 0.3, test: 0.2}}
fleet:
  - {grade: phone, dataset: digits, devices: 50, times: {logical: {lognormal: {median: 10s, sigma: 1}, per: device}}}
select: {concurrency: 10}
cloud: {aggregate: {updates: 5, weighting: equal}}
target: {accuracy: 0.9}
