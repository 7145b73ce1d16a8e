# The base, with TLS on every listener. Also needs the secret `toolcrib-tls`.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: toolcrib
resources: [../base]
configMapGenerator:
  - name: toolcrib-gateway
    behavior: replace
    files: [settings/gateway.yaml]
patches:
  - path: gateway.yaml
  - path: worker.yaml
