# A Vercel account for the namespaces labelled sandyard.dev/vercel=allowed. Its key:
#   kubectl -n sandyard create secret generic vercel --from-file=token
apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata:
  name: vercel
spec:
  installationId: prod-eu
  vercel: {teamId: team_1, projectId: prj_1, region: fra1}
  credentialsSecretRef: {name: vercel, key: token}
  namespaceSelector:
    matchLabels: {sandyard.dev/vercel: allowed}
  images:
    dev: vercel/sandbox/universal:latest
  limits: {requestsPerMinute: 5000}
