# A golden in two regions, rebuilt every night, and a workspace in one of them.
apiVersion: sandyard.dev/v1alpha1
kind: GoldenImage
metadata:
  name: nightly
spec:
  providerRef: {name: vercel}
  source:
    build:
      image: dev
      steps:
        - {name: tools, run: mkdir tools && echo 1 > tools/version}
  checks:
    - {name: tools, run: test -s tools/version}
  regions: [sfo1, iad1]
  rebuildSchedule: {cron: "0 4 * * *", timeZone: Europe/Berlin}
  revisionHistoryLimit: 5
---
apiVersion: sandyard.dev/v1alpha1
kind: Environment
metadata:
  name: nightly
spec:
  providerRef: {name: vercel}
  source:
    goldenImageRef: {name: nightly} # to roll back, add a revision
---
apiVersion: sandyard.dev/v1alpha1
kind: Workspace
metadata:
  name: erin
spec:
  environmentRef: {name: nightly}
  region: iad1
