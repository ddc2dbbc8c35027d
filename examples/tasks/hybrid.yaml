# Two grades, each with bundles on servers and some phones. The times are examples, not measurements.
# `deviceflow alloc` needs no phone for this file; `run` does.
id: hybrid
rounds: 10
operators:
  - {use: logistic-regression}
datasets:
  ads: {synthetic: {rows_per_device: 20}}
bundle: {cpu: 1, memory: 1GB}
fleet:
  - grade: high
    dataset: ads
    devices: 500
    bundles: 80
    bundles_per_device: 8
    phones: 4
    benchmark_phones: 5
    times: {logical: 3.5s, phone: 1.4s, startup: 8.8s}
  - grade: low
    dataset: ads
    devices: 500
    bundles: 40
    bundles_per_device: 2
    phones: 6
    benchmark_phones: 5
    times: {logical: 9s, phone: 2.6s, startup: 12s}
