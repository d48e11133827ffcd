apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata:
  name: alice
spec:
  environmentRef: {name: shop}
  owners: [{kind: User, name: alice@example.com}]
