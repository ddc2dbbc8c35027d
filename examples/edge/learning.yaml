# A program in any language can be the policy. This one learns which tier serves each kind of task best.
duration: 10m
warm_up: 2m
offload:
  devices: 50
  policies:
    - random
    - {name: bandit, run: [python3, bandit.py], vm: worst_fit}
  applications:
    - {name: translation, gap: 4s,  length: 1000, upload: 100KB, download: 10KB,  deadline: 1s}
    - {name: photo,       gap: 10s, length: 500,  upload: 5MB,   download: 300KB, deadline: 2s}
  device: {mips: 1000, power: {idle: 0.5, busy: 4}}
  sites: [{hosts: [{cores: 2, mips: 2000}]}]
  cloud: [{cores: 16, mips: 10000}]
  network:
    wlan: {bandwidth: 200Mbit/s, latency: 3ms}
    wan: {bandwidth: 30Mbit/s, latency: 80ms}
