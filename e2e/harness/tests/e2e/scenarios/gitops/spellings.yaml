# What an operator that wrote its objects back would rewrite: numbers as text, odd units, empty
# lists and maps, and defaults that are spelled out.
apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata: {name: empty}
spec:
  namespaceSelector: {matchLabels: {}, matchExpressions: []}
  images: {}
  limits: {}
  state: Active
---
apiVersion: sandyard.dev/v1alpha1
kind: GoldenImage
metadata: {name: empty}
spec:
  providerRef: {name: any}
  source: {build: {resources: {}, env: [], envFrom: [], steps: [], timeout: 1200s}}
  checks: []
  revisionHistoryLimit: 2
  suspend: false
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata: {name: numbers}
spec:
  providerRef: {name: any}
  resources: {cpu: 8, memory: 17179869184}
  env: []
  envFrom: []
  onBoot: []
  services: []
  workspaceDefaults: {}
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata: {name: text}
spec:
  providerRef: {name: any}
  resources: {cpu: "8", memory: 16384Mi}
  env: [{name: Z, value: ""}, {name: A}]
  envFrom: [{secretRef: {name: keys, optional: false}}]
  services: [{name: web, run: "serve\n", port: 3000, public: false}]
  idleTimeout: 240m
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata: {name: units}
spec:
  providerRef: {name: any}
  resources: {cpu: 8000m, memory: 16.0Gi}
  idleTimeout: 1d0h
---
apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata: {name: defaults}
spec:
  environmentRef: {name: text}
  power: OnDemand
  owners: []
  env: []
  envFrom: []
  deletionPolicy: Delete
  suspend: false
---
apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata: {name: nulls}
spec:
  environmentRef: {name: numbers}
  ref: null
