# A drop-in: devices wait, and get the service's own answer. Updates leave in groups of 20, 100 and
# 50, and three in ten are lost. Every other request passes through.
upstream: http://127.0.0.1:9000
flows:
  - id: updates
    match: {path: /v1/update}
    strategy: {batches: [20, 100, 50], max_wait: 10s, dropout: 0.3}
