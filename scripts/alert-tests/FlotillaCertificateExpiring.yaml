# The clock starts at 0, so 864000 is ten days away and 8640000 a hundred.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: flotilla_serving_certificate_expiry_timestamp_seconds{namespace="fleet", job="demo-karmada-flotilla"}
        values: 8640000x30
      - series: flotilla_kubeconfig_certificate_expiry_timestamp_seconds{namespace="fleet", job="demo-karmada-flotilla", certificate="client"}
        values: 8640000x30
      - series: flotilla_operator_certificate_expiry_timestamp_seconds{namespace="fleet", job="demo-karmada-operator", name="demo-karmada"}
        values: 864000x30
      - series: flotilla_serving_certificate_expiry_timestamp_seconds{namespace="fleet", job="other-karmada-flotilla"}
        values: 864000x30
    alert_rule_test:
      - {alertname: FlotillaCertificateExpiring, eval_time: 14m, exp_alerts: []}
      - alertname: FlotillaCertificateExpiring
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-operator}
            exp_annotations: {summary: "A certificate has less than 14 days left."}
