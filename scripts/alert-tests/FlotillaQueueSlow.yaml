# clusters is quick, and reports may wait.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: workqueue_queue_duration_seconds_sum{namespace="fleet", job="demo-karmada-flotilla", name="templates"}
        values: 0+900x30
      - series: workqueue_queue_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="templates"}
        values: 0+10x30
      - series: workqueue_queue_duration_seconds_sum{namespace="fleet", job="demo-karmada-flotilla", name="clusters"}
        values: 0+900x30
      - series: workqueue_queue_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="clusters"}
        values: 0+900x30
      - series: workqueue_queue_duration_seconds_sum{namespace="fleet", job="demo-karmada-flotilla", name="reports"}
        values: 0+900x30
      - series: workqueue_queue_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="reports"}
        values: 0+10x30
    alert_rule_test:
      - {alertname: FlotillaQueueSlow, eval_time: 14m, exp_alerts: []}
      - alertname: FlotillaQueueSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, name: templates}
            exp_annotations: {summary: "Keys wait for over a minute in the queue templates."}
