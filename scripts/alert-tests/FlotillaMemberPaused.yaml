# west is resumed in time.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: cluster_paused_state{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east"}
        values: 0x4 1x70
      - series: cluster_paused_state{namespace="fleet", job="demo-karmada-flotilla", member_cluster="west"}
        values: 0x4 1x2 0x67
    alert_rule_test:
      - {alertname: FlotillaMemberPaused, eval_time: 64m, exp_alerts: []}
      - alertname: FlotillaMemberPaused
        eval_time: 66m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, member_cluster: east}
            exp_annotations: {summary: "The member east has been paused for an hour."}
