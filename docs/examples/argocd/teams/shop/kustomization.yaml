apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: shop
resources: [namespace.yaml, environment.yaml, workspaces.yaml]
patches:
  # These hold people's files, so a commit never deletes them.
  - target: {kind: Namespace|Workspace}
    patch: |
      kind: Any
      metadata:
        name: any
        annotations:
          argocd.argoproj.io/sync-options: Prune=false,Delete=false
