# Table I and Figure 5: one phone of each grade is measured while the fleet trains.
#
#   deviceflow run examples/paper/table1.yaml --report table1.html --samples samples.csv
id: table1
rounds: 3
operators:
  - {use: logistic-regression}
  # The regression takes under a millisecond, which no gauge can see.
  - {use: payload, with: {compute: 3s, busy: true}}
datasets:
  ads: {synthetic: {rows_per_device: 20}}
fleet:
  - {grade: high, dataset: ads, devices: 1, benchmark_phones: 1}
  - {grade: low, dataset: ads, devices: 1, benchmark_phones: 1}
strategy:
  points: [{at: 3s, send: 100%}]
