# A Blaxel workspace for the namespaces labelled sandyard.dev/blaxel=allowed. Its key:
#   kubectl -n sandyard create secret generic blaxel --from-file=token
apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata:
  name: blaxel
spec:
  installationId: prod-eu
  blaxel: {workspace: acme, region: eu-lon-1}
  credentialsSecretRef: {name: blaxel, key: token}
  namespaceSelector:
    matchLabels: {sandyard.dev/blaxel: allowed}
  images:
    dev: blaxel/base-image:latest
