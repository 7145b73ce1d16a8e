apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolcrib-gateway
spec:
  # No `replicas`: the autoscaler owns that.
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: gateway }
  template:
    metadata:
      labels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: gateway }
    spec:
      terminationGracePeriodSeconds: 50 # `unready_seconds`, then 30 s for running calls.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: gateway }
      containers:
        - name: gateway
          image: toolcrib:0.2.0
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          args: [serve, --config=/etc/toolcrib/gateway.yaml, --allow-plaintext]
          env:
            - name: STORE_URL
              valueFrom: { secretKeyRef: { name: toolcrib-store, key: url } }
            - name: TOOLCRIB_SECRET_KEY
              valueFrom: { secretKeyRef: { name: toolcrib, key: TOOLCRIB_SECRET_KEY } }
            - name: TOOLCRIB_ADMIN_KEY
              valueFrom: { secretKeyRef: { name: toolcrib, key: TOOLCRIB_ADMIN_KEY } }
            - name: TOOLCRIB_HOST_TOKEN
              valueFrom: { secretKeyRef: { name: toolcrib, key: TOOLCRIB_HOST_TOKEN } }
            - name: TOOLCRIB_METRICS_TOKEN
              valueFrom: { secretKeyRef: { name: toolcrib, key: TOOLCRIB_METRICS_TOKEN } }
            # For `kubectl exec ... -- toolcrib ...`.
            - name: TOOLCRIB_KEY
              valueFrom: { secretKeyRef: { name: toolcrib, key: TOOLCRIB_ADMIN_KEY } }
            - { name: TOOLCRIB_DATA_DIR, value: /tmp/data }
          ports:
            - { name: grpc, containerPort: 7411 }
            - { name: http, containerPort: 7412 }
            - { name: workers, containerPort: 7413 }
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            # A gateway is one event loop. The limit leaves room for `limits.buffer_mib`.
            requests: { cpu: "1", memory: 256Mi }
            limits: { memory: 1Gi }
          volumeMounts:
            - { name: settings, mountPath: /etc/toolcrib, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: settings, configMap: { name: toolcrib-gateway } }
        - { name: tmp, emptyDir: { sizeLimit: 64Mi } }
