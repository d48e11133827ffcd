apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: team-shop
spec:
  project: default
  source: {repoURL: https://git.example.com/platform/fleet.git, targetRevision: main, path: teams/shop}
  destination: {name: in-cluster}
  syncPolicy:
    # The Namespace and the Workspaces opt out of pruning.
    automated: {selfHeal: true, prune: true}
    syncOptions: [ServerSideApply=true]
    # The first sync fails until the operator's CRDs are there.
    retry: {limit: 10}
