apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolcrib-gateway
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: gateway }
  # Egress is open: the store and the identity and OAuth providers can be anywhere.
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchLabels: { toolcrib-client: "true" }
      ports: [{ port: 7411 }, { port: 7412 }]
    - from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: worker }
      ports: [{ port: 7413 }]
---
# Nothing connects to a worker host. For a private upstream, add a policy that allows it.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: toolcrib-worker
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: worker }
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: gateway }
      ports: [{ port: 7413 }]
    # To any address: NodeLocal DNS and Cloud DNS answer on the node, which no selector matches.
    - ports: [{ port: 53, protocol: UDP }, { port: 53, protocol: TCP }]
    # Public HTTPS, which leaves out the store, the cluster and a cloud's metadata service.
    - to:
        - ipBlock:
            cidr: 0.0.0.0/0
            except: [10.0.0.0/8, 100.64.0.0/10, 169.254.0.0/16, 172.16.0.0/12, 192.168.0.0/16]
      ports: [{ port: 443 }]
