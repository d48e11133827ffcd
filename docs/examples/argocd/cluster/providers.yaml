apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: sandyard-providers
spec:
  project: default
  source: {repoURL: https://git.example.com/platform/fleet.git, targetRevision: main, path: providers}
  destination: {name: in-cluster}
  syncPolicy:
    # No pruning: deleting a Provider stops all its VMs.
    automated: {selfHeal: true}
    syncOptions: [ServerSideApply=true]
    # The first sync fails until the operator's CRDs are there.
    retry: {limit: 10}
