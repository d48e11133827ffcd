{{- /* The roles for people. Each holds the one before, and none can write a Provider or a status. */}}

{{- define "sandyard.rules.viewer" -}}
- apiGroups: [sandyard.dev]
  resources: [providers, goldenimages, environments, workspaces, accessrequests]
  verbs: [get, list, watch]
{{- end }}

{{- /* Whoever may write a Workspace can get into it, so a user writes none. */}}
{{- define "sandyard.rules.user" -}}
{{ include "sandyard.rules.viewer" . }}
- apiGroups: [sandyard.dev]
  resources: [accessrequests]
  verbs: [create]
- apiGroups: [sandyard.dev]
  resources: [goldenimages/log]
  verbs: [get]
{{- end }}

{{- define "sandyard.rules.editor" -}}
{{ include "sandyard.rules.user" . }}
- apiGroups: [sandyard.dev]
  resources: [goldenimages, environments, workspaces]
  verbs: [create, update, patch, delete, deletecollection]
- apiGroups: [sandyard.dev]
  resources: [workspaces]
  verbs: [connect]
{{- end }}

{{- range $role, $standard := dict "viewer" "view" "user" "edit" "editor" "edit" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandyard-{{ $role }}
  labels:
    {{- include "sandyard.labels" $ | nindent 4 }}
    {{- if $.Values.roles.aggregate }}
    rbac.authorization.k8s.io/aggregate-to-{{ $standard }}: "true"
    {{- end }}
rules:
  {{- include (print "sandyard.rules." $role) $ | nindent 2 }}
{{- end }}
