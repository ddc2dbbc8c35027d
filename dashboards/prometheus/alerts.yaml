groups:
  - name: deviceflow
    rules:
      - alert: DeviceFlowLate
        expr: histogram_quantile(0.99, sum by (flow, le) (rate(deviceflow_lateness_seconds_bucket[5m]))) > 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Flow {{ $labels.flow }} sends more than a second late; look at max_rate and the upstream"

      # Lateness is known only once a message has been answered, so a stall needs a rule of its own.
      - alert: DeviceFlowBehind
        expr: max by (flow) (min_over_time((deviceflow_planned_total - deviceflow_released_total)[1m:5s])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Flow {{ $labels.flow }} has had overdue messages for five minutes"

      - alert: DeviceFlowFailures
        expr: max by (flow) (delta(deviceflow_failed[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages of flow {{ $labels.flow }} are failing; see `deviceflow flows failed`"

      - alert: DeviceFlowRetrying
        expr: sum by (flow) (rate(deviceflow_retries_total[1m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Flow {{ $labels.flow }} has been retrying for ten minutes"

      - alert: DeviceFlowShelfFilling
        expr: max by (flow) (deviceflow_shelved_bytes / deviceflow_shelved_bytes_limit) > 0.8
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The shelf of flow {{ $labels.flow }} is nearly full, and devices will then get 429"

      - alert: DeviceFlowStreamsStalled
        expr: max by (instance) (deviceflow_streams_stalled) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has not read some devices for five minutes, for lack of room; its log names the limit"

      - alert: DeviceFlowStreamLosses
        expr: sum by (instance) (increase(deviceflow_stream_lost_total[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} could not send messages that it had counted as delivered"

      # Where proxies are found by name, one that has gone is no longer a target, and so is not reported as down.
      - alert: DeviceFlowGone
        expr: (count(up{job="deviceflow"}) or vector(0)) < 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus finds no proxy"

      - alert: DeviceFlowNotReady
        expr: min by (instance) (deviceflow_ready or up{job="deviceflow"}) < 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down, or its shelf is damaged or takes no messages; /readyz says why"
