# A worker of the pool `cluster`. Flows run inside this pod, and launch benchmarks as Jobs. First:
#   kubectl -n gpulake create secret generic gpulake --from-literal PREFECT_API_URL=… --from-literal AWS_…
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: gpulake-state, namespace: gpulake}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 20Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: gpulake-worker, namespace: gpulake}
spec:
  strategy: {type: Recreate}
  selector: {matchLabels: {app.kubernetes.io/name: gpulake-worker}}
  template:
    metadata: {labels: {app.kubernetes.io/name: gpulake-worker}}
    spec:
      serviceAccountName: gpulake-worker
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: gpulake  # built from ../Dockerfile, and pushed to your registry
          command: [prefect, worker, start, --pool, cluster, --type, process, --install-policy, never]
          envFrom: [{secretRef: {name: gpulake}}]
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: state, mountPath: /state}  # holds the spool
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: state, persistentVolumeClaim: {claimName: gpulake-state}}
        - {name: tmp, emptyDir: {}}
