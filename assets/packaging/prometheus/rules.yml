# Alerts on the metrics of `rocount-top serve`. Name this file under rule_files.
groups:
  - name: rocount-top
    rules:
      - alert: GpuMonitorDown
        expr: last_over_time(rocount_frame_timestamp_seconds[1h]) and on (job, instance) up == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "rocount-top on {{ $labels.host }} cannot be scraped"

      - alert: GpuLost
        expr: max by (host, agent, pci) (rocount_agent_state{state=~"gone|unresponsive", partition=""})
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }} is gone or does not answer"

      - alert: GpuUncorrectableErrors
        expr: max by (host, agent, pci) (rocount_ecc_uncorrected_total) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }} has had {{ $value }} uncorrectable errors"

      # Needs `serve --events`, and for faults also CAP_SYS_ADMIN.
      - alert: GpuFaultOrReset
        expr: increase(rocount_events_total{kind=~"vm_fault|reset_begin"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }}: {{ $labels.kind }}"

      # The first such event makes its series, which `increase` alone would miss.
      - alert: GpuXidError
        expr: >-
          increase(rocount_events_total{kind="xid", severity="error"}[10m]) > 0
          or (rocount_events_total{kind="xid", severity="error"} unless last_over_time(rocount_events_total[1h] offset 10m))
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }} has had an Xid error; the kernel's log there has its number"

      - alert: GpuLinkDown
        expr: max by (host, agent, pci, link) (rocount_xgmi_up_instance) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "XGMI port {{ $labels.link }} of {{ $labels.agent }} of {{ $labels.host }} is down"

      # A card may have ports that are never used.
      - alert: GpuNvlinkDown
        expr: >-
          max by (host, agent, pci, link) (rocount_nvlink_up_instance) == 0
          and max by (host, agent, pci, link) (max_over_time(rocount_nvlink_up_instance[1d])) == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "NVLink {{ $labels.link }} of {{ $labels.agent }} of {{ $labels.host }} has gone down"

      - alert: GpuPcieNarrow
        expr: (rocount_pcie_width < rocount_pcie_width_limit) and rocount_gpu_busy_ratio > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }} works with only {{ $value }} PCIe lanes"

      - alert: GpuThrottled
        expr: rocount_verdict{kind="throttled"}
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }} is held back by heat or power"

      - alert: GpuOddOneOut
        expr: max by (host, agent, pci, job_id) (rocount_odd_one_out)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }} differs from its peers"

      - alert: GpuBusyDoingLittle
        expr: rocount_verdict{kind="underused"}
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }} is busy and does little; its job may be stuck"

      - alert: GpuJobHung
        expr: max by (host, agent, job_id) (rocount_finding{kind="hung"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The job on {{ $labels.agent }} of {{ $labels.host }} is hung; `rocount-top why --stacks` there shows where"

      - alert: GpuMemoryGrowing
        expr: max by (host, agent, job_id) (rocount_finding{kind="memory_growth"})
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The job on {{ $labels.agent }} of {{ $labels.host }} keeps taking more memory"

      - alert: GpuHeldIdle
        expr: max by (host, agent, job_id) (rocount_finding{kind="idle_holding"})
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "A process holds memory on {{ $labels.agent }} of {{ $labels.host }} and does no work"

      - alert: GpuTimeLost
        expr: max by (host, agent, job_id, kind) (rocount_finding_lost_ratio) > 0.25
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.agent }} of {{ $labels.host }} loses {{ $value | humanizePercentage }} of its time: {{ $labels.kind }}"
