# A golden and two forks of it, on the Docker engine of the operator's host.
# To run them at a hosted vendor, change only the Provider.
apiVersion: sandyard.dev/v1alpha1
kind: Provider
metadata:
  name: quickstart
spec:
  installationId: quickstart
  docker: {}
  namespaceSelector: {}
  images:
    dev: buildpack-deps:stable-scm
---
apiVersion: sandyard.dev/v1alpha1
kind: GoldenImage
metadata:
  name: web
spec:
  providerRef: {name: quickstart}
  source:
    build:
      image: dev
      steps:
        - name: deps
          run: |
            mkdir deps
            echo "installed once, in the golden" > deps/README
  checks:
    - name: deps
      run: test -s deps/README
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata:
  name: web
spec:
  providerRef: {name: quickstart}
  source:
    goldenImageRef: {name: web}
  env:
    - {name: GREETING, value: hello}
  onBoot:
    - name: greet
      run: echo "$GREETING" >> boots.log
---
apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata:
  name: alice
spec:
  environmentRef: {name: web}
---
apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata:
  name: bob
spec:
  environmentRef: {name: web}
