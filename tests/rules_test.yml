# For `promtool test rules`.
rule_files: [../assets/packaging/prometheus/rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'rocount_xgmi_up_instance{host="a", agent="gpu0", pci="p", link="1"}', values: 1 1 0x5}
      - {series: 'rocount_xgmi_up_instance{host="a", agent="gpu0", pci="p", link="2"}', values: 1x7}
      - {series: 'rocount_frame_timestamp_seconds{host="b", instance="b:9942"}', values: 1 2 stale}
      - {series: 'rocount_nvlink_up_instance{host="n", agent="gpu0", pci="p", link="3"}', values: 1 1 0x5}
      - {series: 'rocount_nvlink_up_instance{host="n", agent="gpu0", pci="p", link="4"}', values: 0x7}
      - {series: 'up{instance="b:9942"}', values: 1 1 0x5}
      - {series: 'up{instance="another-program"}', values: 0x7}
    alert_rule_test:
      - {eval_time: 1m, alertname: GpuLinkDown, exp_alerts: []}
      - eval_time: 5m
        alertname: GpuLinkDown
        exp_alerts:
          - exp_labels: {severity: critical, host: a, agent: gpu0, pci: p, link: "1"}
            exp_annotations: {summary: XGMI port 1 of gpu0 of a is down}
      - eval_time: 5m
        alertname: GpuNvlinkDown
        exp_alerts:
          - exp_labels: {severity: critical, host: "n", agent: gpu0, pci: p, link: "3"}
            exp_annotations: {summary: NVLink 3 of gpu0 of n has gone down}
      - eval_time: 5m
        alertname: GpuMonitorDown
        exp_alerts:
          - exp_labels: {severity: warning, host: b, instance: "b:9942"}
            exp_annotations: {summary: rocount-top on b cannot be scraped}
  - interval: 1m
    input_series:
      - {series: 'rocount_finding{host="a", agent="gpu0", job_id="7", kind="hung", pid="1"}', values: 1x40}
      - {series: 'rocount_finding_lost_ratio{host="a", agent="gpu1", kind="stalls"}', values: 0.4x40}
      - {series: 'rocount_finding_lost_ratio{host="a", agent="gpu2", kind="stalls"}', values: 0.1x40}
    alert_rule_test:
      - eval_time: 10m
        alertname: GpuJobHung
        exp_alerts:
          - exp_labels: {severity: critical, host: a, agent: gpu0, job_id: "7"}
            exp_annotations: {summary: The job on gpu0 of a is hung; `rocount-top why --stacks` there shows where}
      - {eval_time: 10m, alertname: GpuTimeLost, exp_alerts: []}
      - eval_time: 35m
        alertname: GpuTimeLost
        exp_alerts:
          - exp_labels: {severity: info, host: a, agent: gpu1, kind: stalls}
            exp_annotations: {summary: "gpu1 of a loses 40% of its time: stalls"}
  - interval: 1m
    input_series:
      # A count that rises, one that first appears, one that is old, and a fault of the job's own.
      - {series: 'rocount_events_total{host="a", agent="gpu0", kind="xid", severity="error"}', values: 1x25 2x9}
      - {series: 'rocount_events_total{host="a", agent="gpu1", kind="xid", severity="error"}', values: _x25 1x9}
      - {series: 'rocount_events_total{host="a", agent="gpu2", kind="xid", severity="error"}', values: 1x35}
      - {series: 'rocount_events_total{host="a", agent="gpu3", kind="xid_job", severity="warning"}', values: _x25 1x9}
    alert_rule_test:
      - eval_time: 30m
        alertname: GpuXidError
        exp_alerts:
          - exp_labels: {severity: critical, host: a, agent: gpu0, kind: xid}
            exp_annotations: {summary: gpu0 of a has had an Xid error; the kernel's log there has its number}
          - exp_labels: {severity: critical, host: a, agent: gpu1, kind: xid}
            exp_annotations: {summary: gpu1 of a has had an Xid error; the kernel's log there has its number}
