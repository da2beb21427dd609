# west recovers in time.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: cluster_ready_state{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east"}
        values: 1x4 0x25
      - series: cluster_ready_state{namespace="fleet", job="demo-karmada-flotilla", member_cluster="west"}
        values: 1x4 0x2 1x22
    alert_rule_test:
      - {alertname: FlotillaMemberNotReady, eval_time: 9m, exp_alerts: []}
      - alertname: FlotillaMemberNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, member_cluster: east}
            exp_annotations: {summary: "The member east is not ready."}
