apiVersion: v1
kind: ServiceAccount
metadata: {name: gpulake-worker, namespace: gpulake}
---
# All that the launcher does. Keep the namespace for benchmarks: these rights reach every pod in it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: gpulake-launcher, namespace: bench}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [create, get, list, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods/log], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [list]}
  # To copy output_dir from the sidecar, and to cut that wait short. Without these, 6 MiB of it are copied back.
  - {apiGroups: [""], resources: [pods/exec], verbs: [get, create]}
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: gpulake-launcher, namespace: bench}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: gpulake-launcher}
subjects:
  - {kind: ServiceAccount, name: gpulake-worker, namespace: gpulake}
---
# For `gpulake exporter --part cluster` alone.
apiVersion: v1
kind: ServiceAccount
metadata: {name: gpulake-exporter, namespace: gpulake}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: gpulake-nodes}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: gpulake-nodes}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: gpulake-nodes}
subjects:
  - {kind: ServiceAccount, name: gpulake-exporter, namespace: gpulake}
