# Phones move among 14 places and offload four applications. The figures are those of
# EdgeCloudSim's first sample (Sonmez, Ozgovde and Ersoy), whose results --as-published reproduces.
duration: 30m
warm_up: 3m
offload:
  devices: [100, 300, 500, 1000]
  architectures: [single_tier, two_tier, two_tier_with_eo]
  policies: [next_fit]
  start: 10s
  applications:
    - {name: augmented reality, share: 30%, cloud_share: 20%, gap: 5s,  active: 45s, idle: 15s, upload: 1500KB, download: 25KB,   length: 2000, load: {edge: 20%, cloud: 2%}}
    - {name: health,            share: 20%, cloud_share: 20%, gap: 30s, active: 10s, idle: 20s, upload: 1250KB, download: 20KB,   length: 400,  load: {edge: 5%,  cloud: 0.5%}}
    - {name: heavy computing,   share: 20%, cloud_share: 40%, gap: 60s, active: 60s, idle: 60s, upload: 2500KB, download: 250KB,  length: 3000, load: {edge: 30%, cloud: 3%}}
    - {name: infotainment,      share: 30%, cloud_share: 15%, gap: 7s,  active: 15s, idle: 45s, upload: 25KB,   download: 2000KB, length: 750,  load: {edge: 10%, cloud: 1%}}
  sites:
    - count: 2
      stay: 500s
      hosts: &hosts
        - vms: [{count: 2, cores: 2, mips: 1000}]
          price: {per_second: 0.0001}
    - {count: 4, stay: 300s, hosts: *hosts}
    - {count: 8, stay: 120s, hosts: *hosts}
  cloud:
    - vms: [{count: 4, cores: 4, mips: 10000}]
      price: {per_second: 0.001, per_mb: 0.00001}
  network:
    model: mm1
    wlan: {bandwidth: 200Mbit/s}
    wan: {bandwidth: 15Mbit/s, latency: 100ms}
    lan: 5ms
