apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: warren
  labels: &labels
    app.kubernetes.io/name: warren
spec:
  serviceName: warren-peers
  replicas: 3
  # No node is ready without a majority, so they cannot start one after another.
  podManagementPolicy: Parallel
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "15672"
    spec:
      automountServiceAccountToken: false
      # They would add WARREN_PORT and the like, which Warren refuses as unknown settings.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: *labels
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels: *labels
      containers:
        - name: warren
          image: warren
          args:
            - serve
            - --cluster-listen=0.0.0.0:25672
            - --cluster-advertise=$(POD_NAME).warren-peers:25672
            # Only the founders. Further replicas join them, so this stays as it is when you scale.
            - --peers=1=warren-0.warren-peers:25672,2=warren-1.warren-peers:25672,3=warren-2.warren-peers:25672
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: { fieldPath: metadata.name }
            - name: WARREN_NODE_ID
              value: hostname
            - name: WARREN_CLUSTER_SECRET
              valueFrom:
                secretKeyRef: { name: warren, key: cluster-secret }
            - name: WARREN_DEFAULT_USER
              valueFrom:
                secretKeyRef: { name: warren, key: admin-user }
            - name: WARREN_DEFAULT_PASS
              valueFrom:
                secretKeyRef: { name: warren, key: admin-password }
          ports:
            - { name: amqp, containerPort: 5672 }
            - { name: http, containerPort: 15672 }
            - { name: cluster, containerPort: 25672 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            failureThreshold: 2
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: data, mountPath: /var/lib/warren }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
