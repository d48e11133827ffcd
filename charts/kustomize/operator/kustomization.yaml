apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  # The chart with its defaults. e2e/generate writes it.
  - rendered.yaml
