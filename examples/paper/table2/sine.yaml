id: table2
clock: virtual
operators: [{use: payload, with: {size: 256}}]
datasets: {any: {synthetic: {rows_per_device: 1}, test_devices: 0}}
fleet: [{grade: any, dataset: any, devices: 10000}]
strategy: {curves: [{f: "sin(t) + 1", domain: [0, 6*pi], over: 60s}]}
