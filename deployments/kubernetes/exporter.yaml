# NVML of each GPU node, at http://NODE:9401/metrics. It needs no rights on the Kubernetes API.
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: gpulake-exporter, namespace: gpulake}
spec:
  selector: {matchLabels: {app.kubernetes.io/name: gpulake-exporter}}
  template:
    metadata:
      labels: {app.kubernetes.io/name: gpulake-exporter}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "9401"}
    spec:
      automountServiceAccountToken: false
      runtimeClassName: nvidia  # Remove it where NVIDIA's runtime is the default.
      nodeSelector: {nvidia.com/gpu.present: "true"}
      tolerations: [{key: nvidia.com/gpu, operator: Exists}]
      containers:
        - name: exporter
          image: gpulake  # built from ../Dockerfile, and pushed to your registry
          command: [gpulake, exporter, --part, nvml, --listen, "0.0.0.0:9401"]
          args: [--pod-resources, /var/lib/kubelet/pod-resources/kubelet.sock]
          workingDir: /
          env:
            - {name: HOME, value: /}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
            # Sees every GPU and MIG instance without taking one from the scheduler.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_MIG_MONITOR_DEVICES, value: all}
          ports: [{name: metrics, containerPort: 9401, hostPort: 9401}]
          readinessProbe: {httpGet: {path: /metrics, port: metrics}}
          resources:
            requests: {cpu: 20m, memory: 192Mi}
            limits: {memory: 512Mi}
          securityContext:
            runAsUser: 0  # The kubelet's socket is root's.
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL], add: [SYS_ADMIN]}  # Only monitoring MIG needs SYS_ADMIN.
          volumeMounts: [{name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}]
      volumes:
        - {name: pod-resources, hostPath: {path: /var/lib/kubelet/pod-resources, type: Directory}}
