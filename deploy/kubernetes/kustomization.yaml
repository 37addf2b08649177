# It needs a Secret named warren, with the keys cluster-secret, admin-user and admin-password: see docs/deploying.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - statefulset.yaml
  - services.yaml
  - policies.yaml
images:
  - name: warren
    newName: warren # Where you pushed the image.
    newTag: 0.1.0
