# An orchestrator sends tasks to the cloud by thresholds, over links whose speed falls as transfers share them. The figures
# are those of EdgeCloudSim's second sample (Sonmez, Ozgovde and Ersoy).
duration: 10m
warm_up: 3m
offload:
  devices: [400, 1200, 1600, 2000]
  architectures: [two_tier_with_eo]
  policies:
    - {name: by network, node: edge, cloud_if: "wan_mbps > 6.144"}
    - {name: by load,    node: edge, cloud_if: "edge_load > 0.8"}
    - {name: by both,    node: edge, cloud_if: "wan_mbps > 6.144 and edge_load > 0.8"}
  choose_vm: on_creation
  start: 10s
  applications:
    - {name: augmented reality, share: 30%, gap: 2s,  active: 40s, idle: 20s,  upload: 1500KB, download: 25KB,   length: 9000,  load: {edge: 6%,  cloud: 0.6%}}
    - {name: health,            share: 20%, gap: 3s,  active: 45s, idle: 90s,  upload: 20KB,   download: 1250KB, length: 3000,  load: {edge: 2%,  cloud: 0.2%}}
    - {name: heavy computing,   share: 20%, gap: 20s, active: 60s, idle: 120s, upload: 2500KB, download: 200KB,  length: 45000, load: {edge: 30%, cloud: 3%}}
    - {name: infotainment,      share: 30%, gap: 7s,  active: 30s, idle: 45s,  upload: 25KB,   download: 1000KB, length: 15000, load: {edge: 10%, cloud: 1%}}
  sites:
    - {count: 2, stay: 8m, hosts: &hosts [{vms: [{count: 8, cores: 2, mips: 10000}]}]}
    - {count: 4, stay: 5m, hosts: *hosts}
    - {count: 8, stay: 2m, hosts: *hosts}
  cloud: [{vms: [{count: 4, cores: 4, mips: 100000}]}]
  network:
    model: measured
    man: {bandwidth: 5325Mbit/s, latency: 5ms}
