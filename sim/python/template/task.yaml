# Run it with: deviceflow run task.yaml
rounds: 20
clock: virtual                          # Time is simulated, so nothing waits.
model: {run: [python3, model.py]}       # It gives the first weights, and scores each model.
operators: [{run: [python3, model.py]}] # It trains each device.
files: [labels.csv]                     # These are the files that the programs read.
datasets:
  points: {labels: labels.csv, dirichlet: 0.5, test: 0.2}
fleet:
  - {grade: fast, dataset: points, devices: 40, times: {logical: 5s}}
  - {grade: slow, dataset: points, devices: 10, times: {logical: 40s}}
select: {count: 13}
cloud:
  aggregate: {updates: 10, deadline: 30s, optimizer: average} # Try momentum, adam or yogi.
target: {accuracy: 0.8}
