# Phones have tasks with deadlines, and run each themselves, at their site or in the cloud.
duration: 10m
warm_up: 1m
offload:
  devices: 200
  policies:
    - local
    - random
    - greedy
    # An expression scores each node, and the lowest wins: the least energy that is likely to be in time.
    - {name: frugal, node: "delay < 0.8*deadline ? energy : 1000 + delay"}
  applications:
    - {name: translation, gap: 4s,  length: 1000, upload: 100KB, download: 10KB,  deadline: 1.5s}
    - {name: photo,       gap: 10s, length: 3000, upload: 1MB,   download: 300KB, deadline: 4s}
  device: {mips: 1500, power: {idle: 0.5, busy: 4}}
  sites:
    - count: 4
      stay: 10m
      hosts:
        - cores: 4
          mips: 4000
          # An Acer R380 F2 in SPECpower_ssj2008, from idle to full use.
          power: {table: [63.7, 78.0, 87.0, 96.5, 106, 116, 135, 158, 188, 221, 252]}
          price: {per_second: 0.0001}
  cloud:
    - cores: 16
      mips: 10000
      power: {f: "100.7 + 103.6*u - 8.7*u^2"}
      price: {per_second: 0.001, per_mb: 0.00001}
  network:
    wlan: {bandwidth: 200Mbit/s, latency: 3ms, jitter: 2ms, loss: 0.1%}
    wan: {bandwidth: 50Mbit/s, latency: 80ms, jitter: 20ms}
