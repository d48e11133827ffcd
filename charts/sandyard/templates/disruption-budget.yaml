apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "sandyard.metadata" (list .) | nindent 2 }}
spec:
  # Unlike minAvailable, this never blocks the draining of a lone replica's node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "sandyard.labels" . | nindent 6 }}
