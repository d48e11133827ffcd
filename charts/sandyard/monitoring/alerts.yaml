# A plain Prometheus rule file, with one group. docs/alerts.md says what to do about each alert.
groups:
  - name: sandyard
    rules:
      - alert: SandyardNoLeader
        expr: absent(sandyard_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Sandyard operator leads, so nobody gets a token and no lease is renewed.

      - alert: SandyardProviderUnavailable
        expr: sum(sandyard_objects{kind="Provider",phase="Unavailable"}) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} Provider(s) cannot be used."

      - alert: SandyardWorkspaceLost
        expr: sum(sandyard_objects_stalled{kind="Workspace",reason="VmLost"}) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} Workspace(s) have lost their VM, and their files with it."

      - alert: SandyardVendorErrors
        expr: |
          sum by (provider) (rate(sandyard_vendor_calls_total{outcome="error"}[10m]))
            / sum by (provider) (rate(sandyard_vendor_calls_total[10m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of calls to {{ $labels.provider }} fail."

      - alert: SandyardVendorThrottling
        expr: sum by (provider) (rate(sandyard_vendor_calls_total{outcome="throttled"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.provider }} keeps asking the operator to wait."

      - alert: SandyardObjectsStalled
        # A refused AccessRequest is an answer, and a lost Workspace has its own alert.
        expr: |
          sum by (kind, reason) (
            sandyard_objects_stalled{kind!="AccessRequest"}
              unless sandyard_objects_stalled{kind="Workspace",reason="VmLost"}
          ) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} {{ $labels.kind }}(s) are stalled with {{ $labels.reason }}."

      - alert: SandyardOperatorSlow
        expr: |
          histogram_quantile(0.95, sum by (le) (rate(sandyard_ready_seconds_bucket{share="operator"}[10m]))) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator itself adds over 10 s to one start in twenty.

      - alert: SandyardWatchesRestarting
        expr: sum by (kind) (increase(sandyard_watch_restarts_total[15m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The watch of {{ $labels.kind }} objects keeps breaking.

      - alert: SandyardOrphans
        expr: sum by (provider) (sandyard_orphans) > 0
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} VM(s) at {{ $labels.provider }} belong to no object."

      - alert: SandyardGoldenImageOld
        expr: max by (tenant, name) (sandyard_golden_age_seconds) > 30 * 24 * 3600
        for: 1h
        labels: {severity: info}
        annotations:
          summary: GoldenImage {{ $labels.tenant }}/{{ $labels.name }} was built over 30 days ago.
