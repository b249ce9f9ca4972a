apiVersion: v1
kind: Namespace
metadata:
  name: gpulake
---
# Benchmarks' Jobs run here, apart from the worker's credentials: whoever may create a Job may mount its
# namespace's Secrets.
apiVersion: v1
kind: Namespace
metadata:
  name: bench
