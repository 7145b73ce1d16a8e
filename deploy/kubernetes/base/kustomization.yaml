# Needs a PostgreSQL, the image, a storage class for ReadWriteMany, and the secrets `toolcrib`
# and `toolcrib-store`. See docs/operate/containers.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: toolcrib
resources:
  - namespace.yaml
  - gateway.yaml
  - worker.yaml
  - homes.yaml
  - services.yaml
  - scaling.yaml
  - network.yaml
configMapGenerator:
  - name: toolcrib-gateway
    files: [settings/gateway.yaml]
  - name: toolcrib-worker
    files: [settings/worker.yaml]
