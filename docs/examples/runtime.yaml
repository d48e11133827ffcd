# A Runtime Cloud project for the namespaces labelled sandyard.dev/runtime=allowed. Its key:
#   kubectl -n sandyard create secret generic runtime --from-file=token
apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata:
  name: runtime
spec:
  installationId: prod-eu
  runtime: {}
  credentialsSecretRef: {name: runtime, key: token}
  namespaceSelector:
    matchLabels: {sandyard.dev/runtime: allowed}
  images:
    dev: dev-base:7
