{{/*
One operator serves the whole cluster, so names do not depend on the release's. A second release
then fails on the first one's objects, rather than fight it for the VMs.
*/}}

{{- define "sandyard.labels" -}}
app.kubernetes.io/name: sandyard
{{- end }}

{{/* Takes the root context, and optionally further labels. */}}
{{- define "sandyard.metadata" -}}
name: sandyard
namespace: {{ (first .).Release.Namespace | quote }}
labels:
  {{- include "sandyard.labels" . | nindent 2 }}
  {{- range compact (rest .) }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* Grants the operator a role, given as (list $ KIND NAME). */}}
{{- define "sandyard.grant" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ index . 1 }}
  name: {{ index . 2 }}
subjects:
  - kind: ServiceAccount
    name: sandyard
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}
