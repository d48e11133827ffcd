apiVersion: v1
kind: Service
metadata:
  {{- include "sandyard.metadata" (list .) | nindent 2 }}
spec:
  # Each replica has its own metrics, so an address shared by all would mislead.
  clusterIP: None
  selector:
    {{- include "sandyard.labels" . | nindent 4 }}
  ports:
    - name: admin
      port: 8080
      targetPort: admin
