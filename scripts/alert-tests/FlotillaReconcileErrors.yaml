# clusters fails seldom, and the members have alerts of their own.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: workqueue_retries_total{namespace="fleet", job="demo-karmada-flotilla", name="templates"}
        values: 0+50x30
      - series: workqueue_work_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="templates"}
        values: 0+100x30
      - series: workqueue_retries_total{namespace="fleet", job="demo-karmada-flotilla", name="clusters"}
        values: 0+1x30
      - series: workqueue_work_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="clusters"}
        values: 0+100x30
      - series: workqueue_retries_total{namespace="fleet", job="demo-karmada-flotilla", name="members"}
        values: 0+50x30
      - series: workqueue_work_duration_seconds_count{namespace="fleet", job="demo-karmada-flotilla", name="members"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: FlotillaReconcileErrors, eval_time: 14m, exp_alerts: []}
      - alertname: FlotillaReconcileErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, name: templates}
            exp_annotations: {summary: "Over a quarter of the reconciles in the queue templates fail."}
