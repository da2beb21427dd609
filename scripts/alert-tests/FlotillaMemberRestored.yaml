# west is resumed in time.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: cluster_restored_state{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east"}
        values: 0x4 1x25
      - series: cluster_restored_state{namespace="fleet", job="demo-karmada-flotilla", member_cluster="west"}
        values: 0x4 1x2 0x22
    alert_rule_test:
      - {alertname: FlotillaMemberRestored, eval_time: 9m, exp_alerts: []}
      - alertname: FlotillaMemberRestored
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: fleet, job: demo-karmada-flotilla, member_cluster: east}
            exp_annotations: {summary: "The member east is newer than the restored control plane, and is paused."}
