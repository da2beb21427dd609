# Refusing an invalid object is no error.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: flotilla_admission_requests_total{namespace="fleet", job="demo-karmada-flotilla", path="/mutate-work", result="error"}
        values: 0+1x30
      - series: flotilla_admission_requests_total{namespace="fleet", job="demo-karmada-flotilla", path="/validate-work", result="refused"}
        values: 0+9x30
    alert_rule_test:
      - {alertname: FlotillaAdmissionErrors, eval_time: 9m, exp_alerts: []}
      - alertname: FlotillaAdmissionErrors
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, path: /mutate-work}
            exp_annotations: {summary: "The admission webhook /mutate-work keeps failing."}
