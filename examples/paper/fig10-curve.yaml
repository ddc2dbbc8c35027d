# Figure 10: the right half of N(0, 1), for 10,000 messages in a minute.
id: fig10-curve
clock: virtual
operators: [{use: payload, with: {size: 256}}]
datasets: {any: {synthetic: {rows_per_device: 1}, test_devices: 0}}
fleet: [{grade: any, dataset: any, devices: 10000}]
max_rate: 700
strategy: {curves: [{f: "normal(t, 0, 1)", domain: [0, 4], over: 60s}]}
