# Three waves after each round, into a service that can take 700 messages a second.
upstream: http://127.0.0.1:9000
flows:
  - id: updates
    reply: ack
    round: {idle: 5s}
    max_rate: 700
    strategy:
      points:
        - {at: 0s, send: 40%}
        - {at: 10s, send: 35%, dropout: 0.1}
        - {at: 25s, send: 25%, discard: 50}
