apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: sandyard
spec:
  project: default
  source:
    repoURL: registry.example.com/charts
    chart: sandyard
    targetRevision: 0.1.0
    helm:
      valuesObject:
        image: {repository: registry.example.com/sandyard}
  destination: {name: in-cluster, namespace: sandyard}
  syncPolicy:
    # No pruning: a CRD takes every object of its kind with it.
    automated: {selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
