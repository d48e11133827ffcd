apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata:
  name: team-shop
spec:
  # Only the CRDs must come first. A vendor's outage should not hold up a team's commits.
  dependsOn: [{name: sandyard}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: teams/shop
  interval: 10m
  retryInterval: 1m
  # The Namespace and the Workspaces opt out of pruning.
  prune: true
  deletionPolicy: Orphan
  # One person's failed Workspace should not fail the team's sync.
  healthChecks:
    - {apiVersion: sandyard.dev/v1alpha1, kind: GoldenImage, name: shop, namespace: shop}
    - {apiVersion: sandyard.dev/v1alpha1, kind: Environment, name: shop, namespace: shop}
  # A golden's steps may take 20m, and so may its checks.
  timeout: 45m
