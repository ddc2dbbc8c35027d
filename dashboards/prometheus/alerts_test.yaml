# Run with `promtool test rules`. Flow "ok" and instance "a" are healthy, and must raise nothing.
rule_files: [alerts.yaml]
tests:
  - interval: 15s
    input_series:
      - {series: 'deviceflow_lateness_seconds_bucket{flow="ok", le="1"}', values: 0+10x60}
      - {series: 'deviceflow_lateness_seconds_bucket{flow="ok", le="+Inf"}', values: 0+10x60}
      - {series: 'deviceflow_lateness_seconds_bucket{flow="bad", le="1"}', values: 0+5x60}
      - {series: 'deviceflow_lateness_seconds_bucket{flow="bad", le="10"}', values: 0+10x60}
      - {series: 'deviceflow_lateness_seconds_bucket{flow="bad", le="+Inf"}', values: 0+10x60}
      - {series: 'deviceflow_planned_total{flow="ok"}', values: 0+10x60}
      - {series: 'deviceflow_released_total{flow="ok"}', values: 0+10x60}
      - {series: 'deviceflow_planned_total{flow="bad"}', values: 0+10x60}
      - {series: 'deviceflow_released_total{flow="bad"}', values: 0+5x60}
      - {series: 'deviceflow_failed{flow="ok"}', values: 3+0x60}
      - {series: 'deviceflow_failed{flow="bad"}', values: 0+1x60}
      - {series: 'deviceflow_retries_total{flow="ok"}', values: 3+0x60}
      - {series: 'deviceflow_retries_total{flow="bad"}', values: 0+1x60}
      - {series: 'deviceflow_shelved_bytes{flow="ok"}', values: 70+0x60}
      - {series: 'deviceflow_shelved_bytes_limit{flow="ok"}', values: 100+0x60}
      - {series: 'deviceflow_shelved_bytes{flow="bad"}', values: 90+0x60}
      - {series: 'deviceflow_shelved_bytes_limit{flow="bad"}', values: 100+0x60}
      - {series: 'up{job="deviceflow", instance="a"}', values: 1+0x60}
      - {series: 'deviceflow_ready{job="deviceflow", instance="a"}', values: 1+0x60}
      - {series: 'up{job="deviceflow", instance="b"}', values: 1+0x60}
      - {series: 'deviceflow_ready{job="deviceflow", instance="b"}', values: 0+0x60}
      - {series: 'up{job="deviceflow", instance="c"}', values: 0+0x60}
      - {series: 'deviceflow_streams_stalled{instance="a"}', values: 0+0x60}
      - {series: 'deviceflow_streams_stalled{instance="b"}', values: 2+0x60}
      - {series: 'deviceflow_stream_lost_total{instance="a"}', values: 3+0x60}
      - {series: 'deviceflow_stream_lost_total{instance="b"}', values: 0+1x60}
    promql_expr_test:
      - expr: count by (alertname, flow, instance) (ALERTS{alertstate="firing"})
        eval_time: 14m
        exp_samples:
          - {labels: '{alertname="DeviceFlowLate", flow="bad"}', value: 1}
          - {labels: '{alertname="DeviceFlowBehind", flow="bad"}', value: 1}
          - {labels: '{alertname="DeviceFlowFailures", flow="bad"}', value: 1}
          - {labels: '{alertname="DeviceFlowRetrying", flow="bad"}', value: 1}
          - {labels: '{alertname="DeviceFlowShelfFilling", flow="bad"}', value: 1}
          - {labels: '{alertname="DeviceFlowNotReady", instance="b"}', value: 1}
          - {labels: '{alertname="DeviceFlowNotReady", instance="c"}', value: 1}
          - {labels: '{alertname="DeviceFlowStreamsStalled", instance="b"}', value: 1}
          - {labels: '{alertname="DeviceFlowStreamLosses", instance="b"}', value: 1}

  - name: no proxy is left
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2m
        exp_samples:
          - {labels: '{alertname="DeviceFlowGone"}', value: 1}
