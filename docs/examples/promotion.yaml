# The workspace erin of releases.yaml becomes a golden, and frank starts from it.
apiVersion: sandyard.dev/v1alpha1
kind: GoldenImage
metadata:
  name: erins
spec:
  providerRef: {name: vercel}
  source:
    workspaceRef: {name: erin}
  scrub: [/workspace/.env.local]
  keep: [~/.config/nvim]
  checks:
    - {name: tools, run: test -s tools/version}
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata:
  name: erins
spec:
  providerRef: {name: vercel}
  source:
    goldenImageRef: {name: erins}
---
apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata:
  name: frank
spec:
  environmentRef: {name: erins}
