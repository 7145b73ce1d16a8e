apiVersion: apps/v1
kind: Deployment
metadata:
  name: toolcrib-worker
spec:
  # No `replicas`: the autoscaler owns that.
  minReadySeconds: 10
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  selector:
    matchLabels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: worker }
  template:
    metadata:
      labels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: worker }
    spec:
      terminationGracePeriodSeconds: 50 # Running calls get 30 s.
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch # Or each start would change every home's modes.
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: toolcrib, app.kubernetes.io/component: worker }
      containers:
        - name: worker
          image: toolcrib:0.2.0
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          args:
            - worker
            - --gateway=toolcrib-replicas:7413
            - --config=/etc/toolcrib/worker.yaml
            - --ready-file=/tmp/ready
            - --allow-plaintext
          env:
            - name: TOOLCRIB_HOST_TOKEN
              valueFrom: { secretKeyRef: { name: toolcrib, key: TOOLCRIB_HOST_TOKEN } }
          # No liveness probe: restarting a host cannot mend a gateway that is away.
          readinessProbe:
            exec: { command: [test, -e, /tmp/ready] }
            periodSeconds: 2
            timeoutSeconds: 2
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 4Gi }
          volumeMounts:
            - { name: settings, mountPath: /etc/toolcrib, readOnly: true }
            - { name: tmp, mountPath: /tmp }
            - { name: homes, mountPath: /var/lib/toolcrib }
      volumes:
        - { name: settings, configMap: { name: toolcrib-worker } }
        - { name: tmp, emptyDir: { sizeLimit: 2Gi } }
        - { name: homes, persistentVolumeClaim: { claimName: toolcrib-homes } }
