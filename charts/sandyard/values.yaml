image:
  # Where you pushed the image that image/operator/build makes.
  repository: sandyard
  # The chart's appVersion if empty.
  tag: ""
  # Such as sha256:0123..., which then decides what runs.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

# One leads, and the others stand by.
replicas: 2

# The namespaces in which the operator may read Secrets and ConfigMaps, besides its own. They must
# exist. Objects that name neither kind work in any namespace.
servedNamespaces: []
# Lets it read every Secret and ConfigMap in the cluster.
serveAllNamespaces: false

crds:
  # The CRDs and the admission policies. They are upgraded with the chart, and never removed by it.
  install: true

roles:
  # Adds sandyard-viewer to the standard role view, and sandyard-editor to edit and admin.
  aggregate: true

# How often each account's VMs are listed, and so how soon drift is noticed.
inventoryInterval: 30s
# How long a golden's stop snapshot may take.
snapshotTimeout: 3m

log:
  # A level, or a tracing filter such as info,sandyard=debug.
  level: info
  # json or text.
  format: json

tracing:
  # An OTLP collector's HTTP address, such as http://collector.monitoring:4318.
  endpoint: ""

# For calls to vendors and to the VMs there.
proxy:
  # Such as http://proxy.corp:3128.
  url: ""
  # In place of url, for one that holds a password: {name: proxy, key: url}.
  urlSecretRef: null
  # Hosts, domains and address ranges to reach directly.
  noProxy: []

# PEM certificates to trust besides the public roots: {name: corp-ca, key: ca.crt}. They are read at
# start.
caConfigMapRef: null

# The labels are those by which your Prometheus or Grafana selects each object.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  alerts:
    enabled: false
    labels: {}
    # Names of alerts to leave out.
    disabled: []
    # Where you publish docs/alerts.md. Each alert then links to its entry.
    runbookUrl: ""
  dashboard:
    enabled: false
    labels:
      grafana_dashboard: "1"

# Serves probes and metrics over IPv6, for clusters whose Pods have such addresses first.
ipv6: false

# As in a Pod.
resources:
  requests:
    cpu: 100m
    memory: 128Mi
  limits:
    memory: 1Gi
env: []
podAnnotations: {}
podLabels: {}
priorityClassName: ""
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
affinity: {}
