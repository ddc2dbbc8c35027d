# A Ray cluster for logical devices, and a DeviceFlow server beside it. It needs the KubeRay operator.
# NOT RUN: this has never been applied to a Kubernetes cluster. docs/platform.md has the commands.
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: devices
spec:
  rayVersion: 2.54.0
  headGroupSpec:
    rayStartParams: {num-cpus: "0", memory: "0"} # no device is played on the head
    template:
      spec:
        containers:
          - name: head
            image: deviceflow-ray
            imagePullPolicy: IfNotPresent
            env: [{name: RAY_USAGE_STATS_ENABLED, value: "0"}]
            resources: {limits: {cpu: "1", memory: 4Gi}}
            ports:
              - {name: gcs-server, containerPort: 6379}
              - {name: dashboard, containerPort: 8265}
  workerGroupSpecs:
    - groupName: players
      replicas: 2
      minReplicas: 1
      maxReplicas: 50
      rayStartParams: {}
      template:
        spec:
          containers:
            - name: player
              image: deviceflow-ray
              imagePullPolicy: IfNotPresent
              env: [{name: RAY_USAGE_STATS_ENABLED, value: "0"}]
              resources: {limits: {cpu: "8", memory: 16Gi}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: deviceflow
spec:
  serviceName: deviceflow
  selector: {matchLabels: {app: deviceflow}}
  template:
    metadata: {labels: {app: deviceflow}}
    spec:
      securityContext: {fsGroup: 10001}
      containers:
        - name: deviceflow
          image: deviceflow
          imagePullPolicy: IfNotPresent
          # The API stays on the pod's loopback, where `kubectl port-forward` reaches it. Workers call the pod's own address.
          args: [serve, --tasks, --shelf, /data/shelf, --memory, 6GB]
          env:
            - {name: DEVICEFLOW_TOKEN, valueFrom: {secretKeyRef: {name: deviceflow, key: token}}}
          resources: {limits: {cpu: "4", memory: 8Gi}}
          volumeMounts: [{name: data, mountPath: /data}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 10Gi}}}
