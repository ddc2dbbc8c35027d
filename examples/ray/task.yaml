# 100,000 devices, played by one Ray job for each core of the cluster.
id: ctr-on-ray
ray: http://127.0.0.1:8265 # in the KubeRay example: http://devices-head-svc:8265
rounds: 5
operators:
  - {use: logistic-regression}
datasets:
  ads: {synthetic: {rows_per_device: 20}}
bundle: {cpu: 1, memory: 1GB}
fleet:
  - {grade: high, dataset: ads, devices: 100000}
