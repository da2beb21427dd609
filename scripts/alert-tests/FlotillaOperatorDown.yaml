# The control plane's own leader does not count.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: leader_election_master_status{namespace="fleet", job="demo-karmada-operator"}
        values: 1x4 0x25
      - series: leader_election_master_status{namespace="fleet", job="demo-karmada-flotilla"}
        values: 1x30
    alert_rule_test:
      - {alertname: FlotillaOperatorDown, eval_time: 19m, exp_alerts: []}
      - alertname: FlotillaOperatorDown
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet}
            exp_annotations: {summary: "No operator is at work, so the control plane is neither repaired nor renewed."}
