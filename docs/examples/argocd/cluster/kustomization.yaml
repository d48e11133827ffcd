apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: argocd
resources: [operator.yaml, providers.yaml, teams.yaml]
