# A change of leader is no outage.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: leader_election_master_status{namespace="fleet", job="demo-karmada-flotilla", pod="a"}
        values: 1x4 0x25
      - series: leader_election_master_status{namespace="fleet", job="demo-karmada-flotilla", pod="b"}
        values: 0x5 1x3 0x20
      - series: leader_election_master_status{namespace="fleet", job="demo-karmada-operator"}
        values: 1x30
    alert_rule_test:
      - {alertname: FlotillaNoLeader, eval_time: 14m, exp_alerts: []}
      - alertname: FlotillaNoLeader
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: fleet, job: demo-karmada-flotilla}
            exp_annotations: {summary: "No replica of Flotilla holds the lease, so nothing is reconciled."}
