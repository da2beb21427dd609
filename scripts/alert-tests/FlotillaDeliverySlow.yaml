# A delivery takes 90 s to east, and 1 s to west.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: template_delivery_duration_seconds_sum{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east"}
        values: 0+900x30
      - series: template_delivery_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east"}
        values: 0+10x30
      - series: template_delivery_duration_seconds_sum{namespace="fleet", job="demo-karmada-flotilla", member_cluster="west"}
        values: 0+900x30
      - series: template_delivery_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", member_cluster="west"}
        values: 0+900x30
    alert_rule_test:
      - {alertname: FlotillaDeliverySlow, eval_time: 14m, exp_alerts: []}
      - alertname: FlotillaDeliverySlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, member_cluster: east}
            exp_annotations: {summary: "Changes take over a minute to reach east."}
