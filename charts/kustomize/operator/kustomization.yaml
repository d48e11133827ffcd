apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  # The chart with its defaults. A test fails when it drifts, and gives the command that renews it.
  - rendered.yaml
