# The paper's Figure 11 on real data: dropout, when a device has two shards of the sorted rows, and so mostly two digits.
id: fig11-split
rounds: 30
clock: virtual
model: {run: [python3, mlp.py]}
operators: [{run: [python3, mlp.py]}]
files: [digits.csv.gz]
datasets: {digits: {labels: digits.csv.gz, shards: 2, test: 0.2}}
fleet: [{grade: phone, dataset: digits, devices: 50}]
strategy: {dropout: 0}
