# Devices that are trained by a program of your own. Its paths begin in this folder.
id: python
rounds: 3
operators:
  - {run: [python3, train.py, --learning-rate, "0.01", --epochs, "2"], timeout: 30s}
datasets:
  ads: {synthetic: {rows_per_device: 20}, test_devices: 200}
fleet:
  - {grade: high, dataset: ads, devices: 200, tolerate: 2}
