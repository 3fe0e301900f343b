# For `promtool test rules`.
rule_files: [../assets/packaging/prometheus/rules.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'rocount_xgmi_up_instance{host="a", agent="gpu0", pci="p", link="1"}', values: 1 1 0x5}
      - {series: 'rocount_xgmi_up_instance{host="a", agent="gpu0", pci="p", link="2"}', values: 1x7}
      - {series: 'rocount_frame_timestamp_seconds{host="b", instance="b:9942"}', values: 1 2 stale}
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
        alertname: GpuMonitorDown
        exp_alerts:
          - exp_labels: {severity: warning, host: b, instance: "b:9942"}
            exp_annotations: {summary: rocount-top on b cannot be scraped}
