# An ADB script as an operator: each device trains on a phone, and reports that phone's battery level too.
id: script
rounds: 2
operators:
  - {use: logistic-regression}
  - {use: payload, phone: {script: [sh, battery.sh]}}
datasets:
  ads: {synthetic: {rows_per_device: 20}}
fleet:
  - {grade: high, dataset: ads, devices: 6, phones: 2, logical: 0}
