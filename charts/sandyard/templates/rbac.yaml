apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "sandyard.metadata" (list .) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandyard-operator
  labels:
    {{- include "sandyard.labels" . | nindent 4 }}
rules:
  # It patches only finalizers, and a GoldenImage as a dry run to see that the policy is in force.
  - apiGroups: [sandyard.dev]
    resources: [providers, goldenimages, environments, workspaces]
    verbs: [get, list, watch, patch]
  # It creates them only as a dry run, to see that the policy is in force.
  - apiGroups: [sandyard.dev]
    resources: [accessrequests]
    verbs: [get, list, watch, create, delete]
  - apiGroups: [sandyard.dev]
    resources:
      - providers/status
      - goldenimages/status
      - environments/status
      - workspaces/status
      - accessrequests/status
    verbs: [patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    verbs: [get]
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [get, list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandyard-operator
  labels:
    {{- include "sandyard.labels" . | nindent 4 }}
{{ include "sandyard.grant" (list . "ClusterRole" "sandyard-operator") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "sandyard.metadata" (list .) | nindent 2 }}
# The right to create cannot be narrowed to a name.
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [sandyard-signing-key]
    verbs: [update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [sandyard]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "sandyard.metadata" (list .) | nindent 2 }}
{{ include "sandyard.grant" (list . "Role" "sandyard") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandyard-secret-reader
  labels:
    {{- include "sandyard.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
{{- range prepend .Values.servedNamespaces .Release.Namespace | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandyard-secret-reader
  namespace: {{ quote . }}
  labels:
    {{- include "sandyard.labels" $ | nindent 4 }}
{{ include "sandyard.grant" (list $ "ClusterRole" "sandyard-secret-reader") }}
{{- end }}
{{- if .Values.serveAllNamespaces }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandyard-secret-reader
  labels:
    {{- include "sandyard.labels" . | nindent 4 }}
{{ include "sandyard.grant" (list . "ClusterRole" "sandyard-secret-reader") }}
{{- end }}
