listen: 127.0.0.1:0
admin: 127.0.0.1:0
limits: {shelved_bytes: 64MB}
flows:
  - id: updates
    match: {path: /v1/update}
    reply: ack
    round: {messages: 6000}
    strategy:
      curves: [{f: "sin(t) + 1", domain: [-pi/2, 3.5*pi], over: 40s}]
      dropout: 0.1
  - id: telemetry
    match: {path: /v1/telemetry}
    reply: ack
    strategy: {rate: 150}
  - id: logs
    match: {path: /v1/logs}
    reply: ack
    strategy: {batches: [100, 300]}
  - id: checkins
    match: {path: /v1/checkin}
    strategy:
      delay: {lognormal: {median: 2s, sigma: 0.6}, per: device}
      dropout: 0.05
