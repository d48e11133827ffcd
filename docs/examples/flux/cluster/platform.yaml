apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: sandyard
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: operator
  interval: 10m
  # Its Namespace holds the signing key and the Providers' keys.
  prune: false
  wait: true
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: sandyard-providers
spec:
  dependsOn: [{name: sandyard}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: providers
  interval: 10m
  # Deleting a Provider stops all its VMs.
  prune: false
  wait: true
