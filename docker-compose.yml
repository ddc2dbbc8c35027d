# `docker compose up`, then open http://127.0.0.1:3000. docs/compose.md explains the stack.
#
# With DEVICEFLOW_UPSTREAM set, the stack stands before that service. It is then another project, with volumes of
# its own, so that nothing which the example's fleet left on the shelf can reach a real service.
name: deviceflow${DEVICEFLOW_UPSTREAM:+-own}

x-deviceflow: &deviceflow
  build: .
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

# The example's services run only while DEVICEFLOW_UPSTREAM is unset, which leaves their profile empty.
x-example: &example
  <<: *deviceflow
  profiles: ["${DEVICEFLOW_UPSTREAM:+example}"]
  volumes: ["./examples/stack:/stack:ro"]

x-check: &check
  interval: 5s
  timeout: 3s
  retries: 12

services:
  secrets:
    image: alpine:3.22.1
    command: [sh, /stack/secrets.sh, /secrets]
    volumes: ["./examples/stack:/stack:ro", "secrets:/secrets"]

  redis:
    image: redis:7.4.5-alpine
    restart: unless-stopped
    command: [redis-server, /stack/redis.conf]
    volumes: ["./examples/stack:/stack:ro", "secrets:/secrets:ro", "redis:/data"]
    depends_on:
      secrets: {condition: service_completed_successfully}
    healthcheck:
      <<: *check
      test: [CMD-SHELL, 'REDISCLI_AUTH=$$(cat /secrets/redis-password) redis-cli -p 6379 ping | grep -q PONG']

  cloud:
    <<: *example
    command: [aggregator, --task, /stack/task.yaml, --samples, "80000", --listen, ":9000"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9000/v1/status"]

  proxy:
    <<: *deviceflow
    command: # with --tasks, whoever has the token can also run programs here
      - serve
      - --config=/stack/${DEVICEFLOW_UPSTREAM:+own-}flows.yaml
      - --upstream=${DEVICEFLOW_UPSTREAM:-http://cloud:9000}
    # The home folder keeps the control API's token, which the proxy makes at its first start.
    volumes: ["./examples/stack:/stack:ro", "secrets:/secrets:ro", "proxy:/home/deviceflow"]
    stop_grace_period: 15s
    depends_on:
      redis: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:8081/readyz"]

  # Only one container can publish a port, so the proxies share theirs through this one.
  balancer:
    image: haproxy:3.2.4-alpine
    restart: unless-stopped
    command: [haproxy, -f, /stack/haproxy.cfg]
    ports: ["127.0.0.1:8080:8080", "127.0.0.1:8081:8081"]
    volumes: ["./examples/stack:/stack:ro"]
    depends_on:
      proxy: {condition: service_healthy}

  devices:
    <<: *example
    command: [run, /stack/task.yaml]
    depends_on:
      cloud: {condition: service_healthy}
      proxy: {condition: service_healthy}

  prometheus:
    image: prom/prometheus:v3.5.0
    restart: unless-stopped
    command:
      - --config.file=/config/prometheus.yaml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=2d
      - --web.listen-address=:9090
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./dashboards/prometheus:/config:ro", "prometheus:/prometheus"]
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:9090/-/ready"]

  grafana:
    image: grafana/grafana:12.1.1
    restart: unless-stopped
    environment:
      # Anyone on this machine may look, and there is no account to sign in to.
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_BASIC_ENABLED: "false"
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_SECURITY_DISABLE_INITIAL_ADMIN_CREATION: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /dashboards/deviceflow.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./dashboards/grafana:/dashboards:ro
      - ./dashboards/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/deviceflow.yaml:ro
      - ./dashboards/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/deviceflow.yaml:ro
    depends_on:
      prometheus: {condition: service_healthy}
    healthcheck:
      <<: *check
      test: [CMD, wget, -qO, /dev/null, "http://127.0.0.1:3000/api/health"]

volumes:
  secrets:
  redis:
  proxy:
  prometheus:
