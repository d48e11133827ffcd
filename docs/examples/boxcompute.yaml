# A BoxCompute account for the namespaces labelled sandyard.dev/boxcompute=allowed. Its key:
#   kubectl -n sandyard create secret generic boxcompute --from-file=token
apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata:
  name: boxcompute
spec:
  installationId: prod-eu
  boxcompute: {}
  credentialsSecretRef: {name: boxcompute, key: token}
  namespaceSelector:
    matchLabels: {sandyard.dev/boxcompute: allowed}
  images:
    dev: default # BoxCompute's own image, which is the only one
