global:
  scrape_interval: 1s # a curve's shape needs it
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: deviceflow
    static_configs:
      - targets: ["proxy:8081"] # list every replica: each reports the flows that it dispatches
