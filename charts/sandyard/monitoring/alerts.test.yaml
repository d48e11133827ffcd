# promtool test rules alerts.test.yaml
#
# Each alert has a series that must fire it, and a near miss that must not.
rule_files: [alerts.yaml]
tests:
  - name: a handover is quiet, and standbys alone or no replica at all are not
    interval: 1m
    input_series:
      - {series: 'sandyard_leader{pod="a"}', values: 1x10 stale}
      - {series: 'sandyard_leader{pod="b"}', values: 0x12 1x10 0x10 stale}
    alert_rule_test:
      - {alertname: SandyardNoLeader, eval_time: 12m}
      - {alertname: SandyardNoLeader, eval_time: 20m}
      - &no-leader
        alertname: SandyardNoLeader
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No Sandyard operator leads, so nobody gets a token and no lease is renewed.
      - {<<: *no-leader, eval_time: 60m}

  - name: an outage goes on counting through a handover
    interval: 1m
    input_series:
      - {series: 'sandyard_objects{pod="a",kind="Provider",phase="Unavailable"}', values: 1x5 stale}
      - {series: 'sandyard_objects{pod="b",kind="Provider",phase="Unavailable"}', values: _x6 1x10}
      - {series: 'sandyard_objects{pod="b",kind="Provider",phase="Retired"}', values: 1x20}
    alert_rule_test:
      - {alertname: SandyardProviderUnavailable, eval_time: 9m}
      - alertname: SandyardProviderUnavailable
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: 1 Provider(s) cannot be used.}

  - name: stalled objects
    interval: 1m
    input_series:
      - {series: 'sandyard_objects_stalled{kind="Workspace",reason="VmLost"}', values: 2x40}
      - {series: 'sandyard_objects_stalled{kind="GoldenImage",reason="VmLost"}', values: 1x40}
      - {series: 'sandyard_objects_stalled{kind="GoldenImage",reason="StepFailed"}', values: 1x20 0x20}
      - {series: 'sandyard_objects_stalled{kind="AccessRequest",reason="NotAnOwner"}', values: 1x40}
    alert_rule_test:
      - alertname: SandyardWorkspaceLost
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "2 Workspace(s) have lost their VM, and their files with it."}
      - alertname: SandyardObjectsStalled
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, kind: GoldenImage, reason: VmLost}
            exp_annotations: {summary: 1 GoldenImage(s) are stalled with VmLost.}

  - name: vendor calls
    interval: 1m
    input_series:
      - {series: 'sandyard_vendor_calls_total{provider="bad",outcome="ok"}', values: 0+3x40}
      - {series: 'sandyard_vendor_calls_total{provider="bad",outcome="error"}', values: 0+1x40}
      - {series: 'sandyard_vendor_calls_total{provider="bad",outcome="throttled"}', values: 0x12 5x28}
      - {series: 'sandyard_vendor_calls_total{provider="busy",outcome="ok"}', values: 0+90x40}
      - {series: 'sandyard_vendor_calls_total{provider="busy",outcome="error"}', values: 0+5x40}
      - {series: 'sandyard_vendor_calls_total{provider="busy",outcome="throttled"}', values: 0+20x40}
    alert_rule_test:
      - alertname: SandyardVendorErrors
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, provider: bad}
            exp_annotations: {summary: 25% of calls to bad fail.}
      - alertname: SandyardVendorThrottling
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, provider: busy}
            exp_annotations: {summary: busy keeps asking the operator to wait.}

  - name: a slow vendor is not a slow operator
    interval: 1m
    input_series:
      - {series: 'sandyard_ready_seconds_bucket{share="vendor",le="1"}', values: 0x80}
      - {series: 'sandyard_ready_seconds_bucket{share="vendor",le="60"}', values: 0+10x80}
      - {series: 'sandyard_ready_seconds_bucket{share="vendor",le="+Inf"}', values: 0+10x80}
      - {series: 'sandyard_ready_seconds_bucket{share="operator",le="1"}', values: 0+10x30 300x50}
      - {series: 'sandyard_ready_seconds_bucket{share="operator",le="60"}', values: 0+10x80}
      - {series: 'sandyard_ready_seconds_bucket{share="operator",le="+Inf"}', values: 0+10x80}
    alert_rule_test:
      - {alertname: SandyardOperatorSlow, eval_time: 30m}
      - alertname: SandyardOperatorSlow
        eval_time: 60m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: The operator itself adds over 10 s to one start in twenty.}

  - name: watches
    interval: 1m
    input_series:
      - {series: 'sandyard_watch_restarts_total{kind="Workspace"}', values: 0+2x40}
      - {series: 'sandyard_watch_restarts_total{kind="Provider"}', values: 0+0.2x40}
    alert_rule_test:
      - alertname: SandyardWatchesRestarting
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, kind: Workspace}
            exp_annotations: {summary: The watch of Workspace objects keeps breaking.}

  - name: what only costs money
    interval: 4m
    input_series:
      - {series: 'sandyard_orphans{provider="a"}', values: 3x100}
      - {series: 'sandyard_orphans{provider="b"}', values: 0x80 1x20}
      - {series: 'sandyard_golden_age_seconds{tenant="web",name="old"}', values: 2592001+240x100}
      - {series: 'sandyard_golden_age_seconds{tenant="web",name="fresh"}', values: 2500000+240x100}
    alert_rule_test:
      - alertname: SandyardOrphans
        eval_time: 370m
        exp_alerts:
          - exp_labels: {severity: info, provider: a}
            exp_annotations: {summary: 3 VM(s) at a belong to no object.}
      - alertname: SandyardGoldenImageOld
        eval_time: 370m
        exp_alerts:
          - exp_labels: {severity: info, tenant: web, name: old}
            exp_annotations: {summary: GoldenImage web/old was built over 30 days ago.}
