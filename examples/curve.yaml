# Store each round of 1,000 updates, then release it as a bell curve over 20 s, losing a tenth.
upstream: http://127.0.0.1:9000
flows:
  - id: updates
    match: {methods: [POST], path: /v1/update}
    reply: ack
    round: {messages: 1000, timeout: 1m}
    strategy:
      curves:
        - {f: "normal(t, 0, 1)", domain: [-4, 4], over: 20s, dropout: 0.1}
