apiVersion: 1
providers:
  - name: DeviceFlow
    type: file
    options: {path: /dashboards}
