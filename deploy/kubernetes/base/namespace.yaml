apiVersion: v1
kind: Namespace
metadata:
  name: toolcrib
  labels:
    pod-security.kubernetes.io/enforce: restricted
