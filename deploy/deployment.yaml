apiVersion: apps/v1
kind: Deployment
metadata:
  name: kubeallot-watch
spec:
  # A second replica would count every prediction and print every finding twice.
  replicas: 1
  strategy:
    type: Recreate
  selector:
    matchLabels: {app.kubernetes.io/name: kubeallot-watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: kubeallot-watch}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9090"
    spec:
      serviceAccountName: kubeallot-watch
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watch
          image: kubeallot
          args: [watch, "--listen=0.0.0.0:9090", --save-differences=/differences]
          ports:
            - {name: metrics, containerPort: 9090}
          # /healthz fails while the API server is away. A restart would not help then, and would reset the
          # counters, so the liveness probe only opens a connection.
          readinessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          livenessProbe:
            tcpSocket: {port: metrics}
            initialDelaySeconds: 90
          # This is enough for 1,000 nodes with 30,000 pods.
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: differences, mountPath: /differences}
      volumes:
        - name: differences
          emptyDir: {sizeLimit: 1Gi}
