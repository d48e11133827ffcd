# Adds the health checks to Argo CD's settings, and leaves its other keys alone:
#   kubectl apply --server-side --field-manager=sandyard-health -k health
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argocd
configMapGenerator:
  - name: argocd-cm
    options: {disableNameSuffixHash: true}
    files:
      - resource.customizations.health.sandyard.dev_Provider=health.lua
      - resource.customizations.health.sandyard.dev_GoldenImage=health.lua
      - resource.customizations.health.sandyard.dev_Environment=health.lua
      - resource.customizations.health.sandyard.dev_Workspace=health.lua
      - resource.customizations.health.sandyard.dev_AccessRequest=health.lua
