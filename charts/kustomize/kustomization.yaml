# Installs everything. To uninstall, delete only operator/: the rest holds your objects and keys.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - ../../crds
  - operator
