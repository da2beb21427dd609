# An upgrade of five minutes goes unreported.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: flotilla_operator_ready{namespace="fleet", job="demo-karmada-operator", name="demo-karmada"}
        values: 0x4 1x4 0x20
    alert_rule_test:
      - {alertname: FlotillaInstallationNotReady, eval_time: 24m, exp_alerts: []}
      - alertname: FlotillaInstallationNotReady
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-operator, name: demo-karmada}
            exp_annotations: {summary: "The Karmada demo-karmada is not Ready."}
