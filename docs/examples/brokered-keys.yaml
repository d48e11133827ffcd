# Keys that Workspaces use and never hold, behind a firewall that lets little else out. Its Secrets:
#   kubectl -n sandyard create secret generic vercel --from-file=token
#   kubectl -n sandyard create secret generic models --from-file=anthropic --from-file=openai --from-file=search
apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata:
  name: agents
spec:
  installationId: agents
  vercel: {teamId: team_1, projectId: prj_1}
  credentialsSecretRef: {name: vercel, key: token}
  namespaceSelector: {}
  brokeredCredentials:
    - preset: Anthropic
      secretRef: {name: models, key: anthropic}
    - preset: OpenAI
      secretRef: {name: models, key: openai}
    - host: api.example.com
      header: Authorization
      format: Token {key}
      envName: SEARCH_TOKEN
      secretRef: {name: models, key: search}
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata:
  name: agents
spec:
  providerRef: {name: agents}
  egress:
    allow: [api.anthropic.com, api.openai.com, api.example.com, github.com, "*.npmjs.org"]
---
apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata:
  name: carol
spec:
  environmentRef: {name: agents}
