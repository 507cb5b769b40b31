# Headless: the name resolves to every ready pod, and clients spread their calls over them.
apiVersion: v1
kind: Service
metadata:
  name: tenfold
spec:
  clusterIP: None
  ports:
    - { name: grpc, port: 50051, targetPort: grpc }
    - { name: metrics, port: 9464, targetPort: metrics }
