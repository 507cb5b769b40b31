apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - deployment.yaml
  - service.yaml
  - disruption-budget.yaml
  - network-policy.yaml
  - service-account.yaml
patches:
  - path: mounts.yaml
labels:
  - includeSelectors: true
    pairs:
      app.kubernetes.io/name: tenfold
images:
  - name: tenfold
    newTag: 0.3.0
