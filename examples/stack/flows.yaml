# The proxy of docker-compose.yml. Each burst of 5,000 updates leaves as two waves, less a tenth.
listen: ":8080"
admin: ":8081"
shelf: redis://redis:6379?password_file=/secrets/redis-password
limits: {shelved_bytes: 512MiB} # within Redis's maxmemory
network: {up: 10MB/s} # for each device
flows:
  - id: updates
    match: {path: /v1/update}
    reply: ack
    round: {messages: 5000, timeout: 30s}
    strategy:
      curves:
        - {f: "1 - cos(t)", domain: [0, 4*pi], over: 50s, dropout: 0.1}
