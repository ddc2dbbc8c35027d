# The fleet of docker-compose.yml. It knows the stack's proxy only as its cloud, and begins a round with each new model.
id: stack
rounds: 10000
operators:
  - {use: logistic-regression, with: {learning_rate: 0.01}}
datasets:
  ads: {synthetic: {rows_per_device: 20}}
fleet:
  - {grade: any, dataset: ads, devices: 5000}
cloud: {url: "http://proxy:8080", format: binary, timeout: 5m}
