# Figure 10: three time points, under a capacity of 700 messages a second.
id: fig10-points
clock: virtual
operators: [{use: payload, with: {size: 256}}]
datasets: {any: {synthetic: {rows_per_device: 1}, test_devices: 0}}
fleet: [{grade: any, dataset: any, devices: 10000}]
max_rate: 700
strategy:
  points:
    - {at: 0s, send: 2000}
    - {at: 15s, send: 5000}
    - {at: 35s, send: 3000}
