# Only the gRPC port asks for credentials, so the others are closed. A pod's own node is always
# let in, which is how the probes reach the health port.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: tenfold
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: tenfold
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: grpc }]
    - ports: [{ port: metrics }]
      from:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: monitoring
