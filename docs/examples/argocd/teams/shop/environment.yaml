apiVersion: sandyard.dev/v1alpha1
kind: GoldenImage
metadata:
  name: shop
spec:
  providerRef: {name: vercel}
  source:
    build:
      repository: {url: https://git.example.com/team/shop.git}
      steps: [{name: deps, run: npm ci}]
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata:
  name: shop
spec:
  providerRef: {name: vercel}
  source: {goldenImageRef: {name: shop}}
  # However a Workspace comes to be deleted, its VM is only stopped.
  workspaceDefaults: {deletionPolicy: Retain}
