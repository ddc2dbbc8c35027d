# The paper's Figure 11 on real data: dropout, when every device has an even mix of the digits.
id: fig11-alike
rounds: 30
clock: virtual
model: {run: [python3, mlp.py]}
operators: [{run: [python3, mlp.py]}]
files: [digits.csv.gz]
datasets: {digits: {labels: digits.csv.gz, test: 0.2}}
fleet: [{grade: phone, dataset: digits, devices: 50}]
strategy: {dropout: 0}
