# What clients, or an ingress, connect to.
apiVersion: v1
kind: Service
metadata:
  name: toolcrib
spec:
  selector: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: gateway }
  ports:
    - { name: grpc, port: 7411, targetPort: grpc }
    - { name: http, port: 7412, targetPort: http }
---
# Resolves to every gateway, and a worker host attaches to each.
apiVersion: v1
kind: Service
metadata:
  name: toolcrib-replicas
spec:
  clusterIP: None
  # A gateway is ready only once a host has attached, and needs its hosts while it drains.
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: gateway }
  ports:
    - { name: workers, port: 7413, targetPort: workers }
