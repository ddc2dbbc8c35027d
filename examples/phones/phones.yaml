# A lab: the phones on this machine's USB, one on Wi-Fi, and those of a second machine.
servers: [local, lab-2.example:5037]
connect: [192.0.2.7:5555]
grades:
  - {grade: high, when: memory > 8 && ghz >= 2.8}
  - {grade: cooled, labels: [fan]}
  - {grade: low}
phones:
  DEMO0001: {labels: [fan], current: -mA}
