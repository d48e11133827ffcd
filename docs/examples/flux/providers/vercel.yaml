apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata:
  name: vercel
spec:
  installationId: prod-eu
  vercel: {teamId: team_1, projectId: prj_1}
  credentialsSecretRef: {name: vercel, key: token}
  namespaceSelector:
    matchLabels: {sandyard.dev/vercel: allowed}
