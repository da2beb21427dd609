# One replica that answers is enough, and another release's does not count.
rule_files: [host.rules]
tests:
  - interval: 1m
    input_series:
      - series: up{namespace="fleet", job="demo-karmada-flotilla", pod="a"}
        values: 1x4 0x25
      - series: up{namespace="fleet", job="demo-karmada-flotilla", pod="b"}
        values: 1x9 0x20
      - series: up{namespace="fleet", job="other-karmada-flotilla"}
        values: 1x30
    alert_rule_test:
      - {alertname: FlotillaDown, eval_time: 14m, exp_alerts: []}
      - alertname: FlotillaDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: fleet}
            exp_annotations: {summary: "No replica of Flotilla can be scraped."}
