apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolcrib-worker
spec:
  template:
    spec:
      containers:
        - name: worker
          args:
            - worker
            - --gateway=https://toolcrib-replicas:7413
            - --tls-ca=/etc/toolcrib-tls/ca.crt
            - --config=/etc/toolcrib/worker.yaml
            - --ready-file=/tmp/ready
          volumeMounts:
            - { name: tls, mountPath: /etc/toolcrib-tls, readOnly: true }
      volumes:
        - name: tls
          # The authority alone: the gateways' key stays out of this pod.
          secret: { secretName: toolcrib-tls, items: [{ key: ca.crt, path: ca.crt }] }
