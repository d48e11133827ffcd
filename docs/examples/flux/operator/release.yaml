apiVersion: v1
kind: Namespace
metadata:
  name: sandyard
---
apiVersion: source.toolkit.fluxcd.io/v1
kind: OCIRepository
metadata:
  name: sandyard
spec:
  url: oci://registry.example.com/charts/sandyard
  ref: {tag: 0.1.0}
  layerSelector: {mediaType: application/vnd.cncf.helm.chart.content.v1.tar+gzip, operation: copy}
  interval: 1h
---
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata:
  name: sandyard
spec:
  chartRef: {kind: OCIRepository, name: sandyard}
  interval: 1h
  values:
    image: {repository: registry.example.com/sandyard}
