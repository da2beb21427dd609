# Each verb counts, and west's few conflicts do not.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: create_resource_to_cluster_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east", kind="Job", result="error"}
        values: 0+2x30
      - series: update_resource_to_cluster_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east", kind="Service", result="error"}
        values: 0+2x30
      - series: update_resource_to_cluster_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east", kind="Service", result="success"}
        values: 0+2x30
      - series: delete_resource_from_cluster_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="east", kind="Secret", result="error"}
        values: 0+2x30
      - series: update_resource_to_cluster_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="west", kind="Job", result="error"}
        values: 0+2x30
      - series: update_resource_to_cluster_total{namespace="fleet", job="demo-karmada-flotilla", member_cluster="west", kind="Job", result="success"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: FlotillaMemberWritesFailing, eval_time: 14m, exp_alerts: []}
      - alertname: FlotillaMemberWritesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, member_cluster: east, kind: Job}
            exp_annotations: {summary: "Writes of the kind Job to east keep failing."}
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, member_cluster: east, kind: Service}
            exp_annotations: {summary: "Writes of the kind Service to east keep failing."}
          - exp_labels: {severity: warning, namespace: fleet, job: demo-karmada-flotilla, member_cluster: east, kind: Secret}
            exp_annotations: {summary: "Writes of the kind Secret to east keep failing."}
