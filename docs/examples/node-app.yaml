# A private repository, a build-only secret, a development server and a personal workspace. The Secrets:
#   kubectl create secret generic git --from-file=token
#   kubectl create secret generic npm --from-file=NPM_TOKEN
#   kubectl create secret generic carol-keys --from-file=ANTHROPIC_API_KEY
apiVersion: sandyard.dev/v1alpha1
kind: GoldenImage
metadata:
  name: shop
spec:
  providerRef: {name: vercel}
  source:
    build:
      image: dev
      resources: {cpu: 8, memory: 16Gi}
      repository:
        url: https://git.example.com/team/shop.git
        ref: main
        secretRef: {name: git}
      envFrom:
        - secretRef: {name: npm}
      steps:
        - {name: deps, run: npm ci}
  checks:
    - {name: deps, run: test -d node_modules}
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata:
  name: shop
spec:
  providerRef: {name: vercel}
  source:
    goldenImageRef: {name: shop}
  repository:
    url: https://git.example.com/team/shop.git
    ref: main
    secretRef: {name: git}
  env:
    - {name: NODE_ENV, value: development}
  onBoot:
    - {name: migrate, run: npm run migrate}
  services:
    - {name: web, run: npm run dev -- --port "$PORT", port: 3000}
  idleTimeout: 2h
  workspaceDefaults: {deletionPolicy: Retain}
---
apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata:
  name: carol
spec:
  environmentRef: {name: shop}
  ref: feature/checkout
  owners:
    - {kind: User, name: carol@example.com}
  envFrom:
    - secretRef: {name: carol-keys}
