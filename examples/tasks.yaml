# Two experiments share one proxy. Each has its own rounds, seed and counts.
upstream: http://127.0.0.1:9000
flows:
  - id: stragglers
    match: {task_id: ctr-a}
    reply: ack
    round: {manual: true}
    seed: 7
    strategy:
      curves:
        - {f: "exp(-t)", domain: [0, 5], over: 2m}
  - id: overnight
    match: {task_id: ctr-b}
    reply: ack
    round: {timeout: 1h}
    strategy:
      curves:
        - {f: "1 + sin(t)", domain: [0, pi], over: 6h}
        - {f: "t < 1 ? 2^t : 2", domain: [0, 3], over: 2h, discard: 20%}
