global:
  scrape_interval: 1s # a curve's shape needs it
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: deviceflow
    dns_sd_configs: # every replica is scraped, since each reports the flows that it dispatches
      - {names: [proxy], type: A, port: 8081, refresh_interval: 5s}
