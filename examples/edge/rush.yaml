# What reaches the cloud in the first ten seconds after 2,000 devices wake together. A task stays at
# the edge while that is the quicker way, so the cloud gets what spills over. To send it to a service:
#
#   deviceflow edge examples/edge/rush.yaml --arrivals arrivals.csv
#   deviceflow load http://127.0.0.1:9000/ --trace arrivals.csv
duration: 10s
offload:
  devices: 2000
  policies: [greedy]
  applications:
    - {name: recognition, gap: 2s, active: 3s, idle: 4s, length: 500, upload: 50KB, download: 2KB, deadline: 1s}
  sites: [{count: 10, stay: 5m, hosts: [{cores: 4, mips: 4000}]}]
  cloud: [{count: 2, cores: 32, mips: 10000}]
  network:
    wlan: {bandwidth: 200Mbit/s, latency: 3ms, jitter: 2ms}
    wan: {bandwidth: 100Mbit/s, latency: 60ms, jitter: 15ms}
