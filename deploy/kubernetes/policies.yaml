apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: warren
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: warren
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: warren
spec:
  podSelector: &warren
    matchLabels:
      app.kubernetes.io/name: warren
  policyTypes: [Ingress]
  ingress:
    - ports: [{ port: amqp }, { port: http }]
    - from: [{ podSelector: *warren }]
      ports: [{ port: cluster }]
