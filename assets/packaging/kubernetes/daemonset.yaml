# Runs `rocount-top serve` on every node, for Prometheus to scrape. It needs no access to the API server.
# docs/kubernetes.md says how to build the image, and what to change for NVIDIA's GPUs and for counters.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: rocount-top
  labels:
    app.kubernetes.io/name: rocount-top
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: rocount-top
  template:
    metadata:
      labels:
        app.kubernetes.io/name: rocount-top
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9942"
    spec:
      automountServiceAccountToken: false
      # Drivers report the node's pids, and series carry the node's host name.
      hostPID: true
      hostNetwork: true
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - {key: amd.com/gpu, operator: Exists, effect: NoSchedule}
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: rocount-top
          image: rocount-top:0.1.0
          imagePullPolicy: IfNotPresent
          args: [serve, --listen, ":9942"]
          env:
            # NVIDIA's runtime then adds its library and devices, without taking a GPU from any job.
            - {name: NVIDIA_VISIBLE_DEVICES, value: all}
            - {name: NVIDIA_DRIVER_CAPABILITIES, value: utility}
          ports:
            - {name: metrics, containerPort: 9942}
          readinessProbe:
            httpGet: {path: /health, port: metrics}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
            limits: {memory: 256Mi}
          securityContext:
            # AMD's driver hides a GPU's processes from a container that has not been given that GPU.
            privileged: true
            runAsUser: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            # Only the names of its folders are read: they give each pod's name and namespace.
            - {name: pod-logs, mountPath: /var/log/pods, readOnly: true}
            - {name: users, mountPath: /etc/passwd, readOnly: true}
      volumes:
        - name: pod-logs
          hostPath: {path: /var/log/pods, type: DirectoryOrCreate}
        - name: users
          hostPath: {path: /etc/passwd, type: File}
