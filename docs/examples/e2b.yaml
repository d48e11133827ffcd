# An E2B team for the namespaces labelled sandyard.dev/e2b=allowed. Its API key:
#   kubectl -n sandyard create secret generic e2b --from-file=token
apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata:
  name: e2b
spec:
  installationId: prod-eu
  e2b: {}
  credentialsSecretRef: {name: e2b, key: token}
  namespaceSelector:
    matchLabels: {sandyard.dev/e2b: allowed}
  images:
    dev: base
