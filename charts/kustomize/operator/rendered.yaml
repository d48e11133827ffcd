---
# Source: sandyard/templates/disruption-budget.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sandyard
  namespace: "sandyard"
  labels:
    app.kubernetes.io/name: sandyard
spec:
  # Unlike minAvailable, this never blocks the draining of a lone replica's node.
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: sandyard

---
# Source: sandyard/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: sandyard
  namespace: "sandyard"
  labels:
    app.kubernetes.io/name: sandyard
---
# Source: sandyard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandyard-operator
  labels:
    app.kubernetes.io/name: sandyard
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
# Source: sandyard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandyard-secret-reader
  labels:
    app.kubernetes.io/name: sandyard
rules:
  - apiGroups: [""]
    resources: [secrets, configmaps]
    verbs: [get, list, watch]
---
# Source: sandyard/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandyard-editor
  labels:
    app.kubernetes.io/name: sandyard
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [sandyard.dev]
    resources: [providers, goldenimages, environments, workspaces, accessrequests]
    verbs: [get, list, watch]
  - apiGroups: [sandyard.dev]
    resources: [accessrequests]
    verbs: [create]
  - apiGroups: [sandyard.dev]
    resources: [goldenimages/log]
    verbs: [get]
  - apiGroups: [sandyard.dev]
    resources: [goldenimages, environments, workspaces]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [sandyard.dev]
    resources: [workspaces]
    verbs: [connect]
---
# Source: sandyard/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandyard-user
  labels:
    app.kubernetes.io/name: sandyard
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
  - apiGroups: [sandyard.dev]
    resources: [providers, goldenimages, environments, workspaces, accessrequests]
    verbs: [get, list, watch]
  - apiGroups: [sandyard.dev]
    resources: [accessrequests]
    verbs: [create]
  - apiGroups: [sandyard.dev]
    resources: [goldenimages/log]
    verbs: [get]
---
# Source: sandyard/templates/roles.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: sandyard-viewer
  labels:
    app.kubernetes.io/name: sandyard
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [sandyard.dev]
    resources: [providers, goldenimages, environments, workspaces, accessrequests]
    verbs: [get, list, watch]

---
# Source: sandyard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: sandyard-operator
  labels:
    app.kubernetes.io/name: sandyard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sandyard-operator
subjects:
  - kind: ServiceAccount
    name: sandyard
    namespace: "sandyard"
---
# Source: sandyard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: sandyard
  namespace: "sandyard"
  labels:
    app.kubernetes.io/name: sandyard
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
# Source: sandyard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandyard
  namespace: "sandyard"
  labels:
    app.kubernetes.io/name: sandyard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: sandyard
subjects:
  - kind: ServiceAccount
    name: sandyard
    namespace: "sandyard"
---
# Source: sandyard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: sandyard-secret-reader
  namespace: "sandyard"
  labels:
    app.kubernetes.io/name: sandyard
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: sandyard-secret-reader
subjects:
  - kind: ServiceAccount
    name: sandyard
    namespace: "sandyard"

---
# Source: sandyard/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: sandyard
  namespace: "sandyard"
  labels:
    app.kubernetes.io/name: sandyard
spec:
  # Each replica has its own metrics, so an address shared by all would mislead.
  clusterIP: None
  selector:
    app.kubernetes.io/name: sandyard
  ports:
    - name: admin
      port: 8080
      targetPort: admin

---
# Source: sandyard/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sandyard
  namespace: "sandyard"
  labels:
    app.kubernetes.io/name: sandyard
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      app.kubernetes.io/name: sandyard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: sandyard
    spec:
      serviceAccountName: sandyard
      enableServiceLinks: false
      # The user's id comes from the image, so that a platform can assign another.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: operator
          image: "sandyard:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --admin-listen=0.0.0.0:8080
            - --inventory-interval=30s
            - --snapshot-timeout=3m
            - --log=info
            - --log-format=json
          env:
            - name: SANDYARD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
          ports:
            - name: admin
              containerPort: 8080
          livenessProbe:
            httpGet:
              path: /healthz
              port: admin
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet:
              path: /readyz
              port: admin
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            limits:
              memory: 1Gi
            requests:
              cpu: 100m
              memory: 128Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          # So that `kubectl describe` shows why it would not start.
          terminationMessagePolicy: FallbackToLogsOnError
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: sandyard
      nodeSelector:
        kubernetes.io/os: linux
