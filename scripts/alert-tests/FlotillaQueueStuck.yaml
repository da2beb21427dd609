# clusters is busy, ledger is idle, and the members' keys may be waiting for an outage to end.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: workqueue_depth{namespace="fleet", job="demo-karmada-flotilla", name="templates"}
        values: 5x30
      - series: workqueue_work_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="templates"}
        values: 7x30
      - series: workqueue_depth{namespace="fleet", job="demo-karmada-flotilla", name="clusters"}
        values: 5x30
      - series: workqueue_work_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="clusters"}
        values: 0+10x30
      - series: workqueue_depth{namespace="fleet", job="demo-karmada-flotilla", name="ledger"}
        values: 0x30
      - series: workqueue_work_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="ledger"}
        values: 7x30
      - series: workqueue_depth{namespace="fleet", job="demo-karmada-flotilla", name="members"}
        values: 5x30
      - series: workqueue_work_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="members"}
        values: 7x30
    alert_rule_test:
      - {alertname: FlotillaQueueStuck, eval_time: 9m, exp_alerts: []}
      - alertname: FlotillaQueueStuck
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: fleet, job: demo-karmada-flotilla, name: templates}
            exp_annotations: {summary: "The queue templates has keys waiting, and finishes none."}
