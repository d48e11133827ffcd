apiVersion: v1
kind: Namespace
metadata:
  name: sandyard
  labels:
    pod-security.kubernetes.io/enforce: restricted
  # It holds the signing key and the vendors' keys.
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
