apiVersion: apps/v1
kind: Deployment
metadata:
  name: tenfold
spec:
  replicas: 2
  template:
    metadata:
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      automountServiceAccountToken: false
      # Service links would add TENFOLD_* variables, which is where the server reads its flags.
      enableServiceLinks: false
      terminationGracePeriodSeconds: 55
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: tenfold
          image: tenfold
          env:
            - { name: TENFOLD_TLS_CERT, value: /credentials/tls.crt }
            - { name: TENFOLD_TLS_KEY, value: /credentials/tls.key }
            - { name: TENFOLD_TOKEN_FILE, value: /credentials/token }
            # The kubelet's probes cannot speak TLS. This port serves them health and nothing else.
            - { name: TENFOLD_HEALTH_LISTEN, value: "0.0.0.0:50052" }
            - name: TENFOLD_THREADS
              valueFrom:
                resourceFieldRef: { resource: limits.cpu }
          ports:
            - { name: grpc, containerPort: 50051 }
            - { name: health, containerPort: 50052 }
            - { name: metrics, containerPort: 9464 }
          # A pod serves on while its address leaves the DNS, and the caches in front of that.
          lifecycle:
            preStop:
              sleep: { seconds: 10 }
          readinessProbe:
            grpc: { port: 50052 }
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: { port: 50052 }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: { cpu: "2", memory: 4Gi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: credentials, mountPath: /credentials, readOnly: true }
      volumes:
        - name: credentials
          secret:
            secretName: tenfold-credentials
            defaultMode: 0440
