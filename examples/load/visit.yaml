# Each device fetches the model, trains for a while, and sends its update.
steps:
  - name: model
    url: /v1/model
    headers: {Authorization: "Bearer {{.Data.token}}"}
  - wait: {lognormal: {median: 200ms, sigma: 0.5}}
  - name: update
    url: /v1/update
    body: '{"device": "{{.Device}}", "samples": {{.Data.samples}}}'
    check: status == 200
retry: {attempts: 3, backoff: 1s, jitter: 1}
