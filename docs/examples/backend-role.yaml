# All that a product's backend needs in order to create workspaces in one namespace and get into them.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: backend
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: backend
rules:
  - apiGroups: [sandyard.dev]
    resources: [workspaces]
    verbs: [create, connect]
  - apiGroups: [sandyard.dev]
    resources: [accessrequests]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: backend
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: backend}
subjects:
  - {kind: ServiceAccount, name: backend}
