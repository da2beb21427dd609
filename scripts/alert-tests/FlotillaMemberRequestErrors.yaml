# west fails seldom, and north has the alert for a member that is not ready.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: member_request_errors_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east", code="429"}
        values: 0+60x30
      - series: member_request_errors_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="west", code="500"}
        values: 0+1x30
      - series: member_request_errors_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="north", code="none"}
        values: 0+60x30
      - series: cluster_ready_state{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east"}
        values: 1x30
      - series: cluster_ready_state{namespace="fleet", job="demo-karmada-flotilla", member_cluster="north"}
        values: 0x30
    alert_rule_test:
      - {alertname: FlotillaMemberRequestErrors, eval_time: 14m, exp_alerts: []}
      - alertname: FlotillaMemberRequestErrors
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, member_cluster: east, code: "429"}
            exp_annotations: {summary: "Requests to east keep failing with the code 429."}
