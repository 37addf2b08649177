apiVersion: v1
kind: Service
metadata:
  name: warren
spec:
  selector:
    app.kubernetes.io/name: warren
  ports:
    - { name: amqp, port: 5672, targetPort: amqp }
    - { name: http, port: 15672, targetPort: http }
---
apiVersion: v1
kind: Service
metadata:
  name: warren-peers
spec:
  clusterIP: None
  # The nodes have to find each other in order to become ready.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: warren
  ports:
    - { name: cluster, port: 25672, targetPort: cluster }
