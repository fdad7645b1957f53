# Penstock beside an application, which reaches it at 127.0.0.1:6379. Needs Kubernetes 1.29 or later.
# Build ops/Dockerfile, push it, and name both images below.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: app
spec:
  serviceName: app
  replicas: 1
  selector:
    matchLabels: {app: app}
  template:
    metadata:
      labels: {app: app}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9379"
    spec:
      securityContext:
        fsGroup: 10001
        # Otherwise each mount opens the data files to the group again.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # As a sidecar, it is ready before the application starts, and stops after it.
        - name: penstock
          restartPolicy: Always
          image: penstock:0.1.0
          env:
            - {name: PENSTOCK_BIND, value: 127.0.0.1}
            # The kubelet's probes and Prometheus come from outside the pod. To keep the names of keys from other
            # pods, mount a Secret and set PENSTOCK_METRICS_PASSWORD_FILE.
            - {name: PENSTOCK_METRICS_BIND, value: 0.0.0.0}
            - {name: PENSTOCK_THREADS, value: "2"}
            - {name: PENSTOCK_LOG_FORMAT, value: json}
          ports:
            - {name: metrics, containerPort: 9379}
          # The port opens after recovery, which is given ten minutes.
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            failureThreshold: 600
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            # This bounds the page cache of the data files too.
            limits: {memory: 1Gi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: penstock, mountPath: /data}
      containers:
        - name: app
          image: your-application:1.0
          env:
            - {name: REDIS_URL, value: "redis://127.0.0.1:6379"}
  volumeClaimTemplates:
    - metadata:
        name: penstock
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
