apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolcrib-gateway
spec:
  template:
    spec:
      containers:
        - name: gateway
          args: [serve, --config=/etc/toolcrib/gateway.yaml]
          startupProbe: { httpGet: { scheme: HTTPS } }
          livenessProbe: { httpGet: { scheme: HTTPS } }
          readinessProbe: { httpGet: { scheme: HTTPS } }
          volumeMounts:
            - { name: tls, mountPath: /etc/toolcrib-tls, readOnly: true }
      volumes:
        - { name: tls, secret: { secretName: toolcrib-tls } }
