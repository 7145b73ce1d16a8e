# Configurations' homes. Every host mounts it, since a worker may start on any.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: toolcrib-homes
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: { storage: 10Gi }
