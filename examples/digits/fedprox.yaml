# FedProx: FedAvg, with a pull towards the global model while a device trains.
id: fedprox
rounds: 1000
duration: 30m
clock: virtual
model: {run: [python3, mlp.py]}
operators: [{run: [python3, mlp.py, --mu, "0.1"]}]
files: [digits.csv.gz]
datasets: {digits: {labels: digits.csv.gz, dirichlet: 0.3, test: 0.2}}
fleet:
  - {grade: phone, dataset: digits, devices: 50, times: {logical: {lognormal: {median: 10s, sigma: 1}, per: device}}}
select: {count: 10}
target: {accuracy: 0.9}
