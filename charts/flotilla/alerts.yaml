# The alerts of templates/prometheus-rule.yaml. docs/monitoring.md explains each, and scripts/check-alerts.sh tests them.
#
# The template fills in these words:
#   $CONTROLLERS          the labels of `flotilla serve`, or in agent mode of the agent
#   $OPERATOR             the labels of the operator; in agent mode an alert that uses them is left out
#   $EVERY_JOB            the labels of both
#   $CERTIFICATE_DAYS     the value monitoring.prometheusRule.certificateDays
#
# Durations are judged by their mean, since a quantile cannot exceed a histogram's last bucket.

- alert: FlotillaDown
  expr: absent(up{$CONTROLLERS} == 1)
  for: 5m
  labels: {severity: critical}
  annotations: {summary: No replica of Flotilla can be scraped.}

- alert: FlotillaNoLeader
  expr: max by (namespace, job) (leader_election_master_status{$CONTROLLERS}) == 0
  for: 5m
  labels: {severity: critical}
  annotations: {summary: "No replica of Flotilla holds the lease, so nothing is reconciled."}

- alert: FlotillaMemberNotReady
  expr: max by (namespace, job, member_cluster) (cluster_ready_state{$CONTROLLERS}) == 0
  for: 5m
  labels: {severity: warning}
  annotations: {summary: "The member {{ $labels.member_cluster }} is not ready."}

- alert: FlotillaMemberRestored
  expr: max by (namespace, job, member_cluster) (cluster_restored_state{$CONTROLLERS}) == 1
  for: 5m
  labels: {severity: critical}
  annotations: {summary: "The member {{ $labels.member_cluster }} is newer than the restored control plane, and is paused."}

# A pause is asked for, so only one that may have been forgotten is told.
- alert: FlotillaMemberPaused
  expr: max by (namespace, job, member_cluster) (cluster_paused_state{$CONTROLLERS}) == 1
  for: 1h
  labels: {severity: warning}
  annotations: {summary: "The member {{ $labels.member_cluster }} has been paused for an hour."}

# A member that is not ready has its own alert.
- alert: FlotillaMemberRequestErrors
  expr: |
    sum by (namespace, job, member_cluster, code) (rate(member_request_errors_total{$CONTROLLERS}[5m])) > 0.1
    unless on (member_cluster) cluster_ready_state{$CONTROLLERS} == 0
  for: 15m
  labels: {severity: warning}
  annotations: {summary: "Requests to {{ $labels.member_cluster }} keep failing with the code {{ $labels.code }}."}

# A share rather than a count, since a busy member answers some writes with a conflict.
- alert: FlotillaMemberWritesFailing
  expr: |
    sum by (namespace, job, member_cluster, kind) (rate(create_resource_to_cluster_total{$CONTROLLERS, result="error"}[5m]))
      / sum by (namespace, job, member_cluster, kind) (rate(create_resource_to_cluster_total{$CONTROLLERS}[5m])) > 0.25
    or
    sum by (namespace, job, member_cluster, kind) (rate(update_resource_to_cluster_total{$CONTROLLERS, result="error"}[5m]))
      / sum by (namespace, job, member_cluster, kind) (rate(update_resource_to_cluster_total{$CONTROLLERS}[5m])) > 0.25
    or
    sum by (namespace, job, member_cluster, kind) (rate(delete_resource_from_cluster_total{$CONTROLLERS, result="error"}[5m]))
      / sum by (namespace, job, member_cluster, kind) (rate(delete_resource_from_cluster_total{$CONTROLLERS}[5m])) > 0.25
  for: 15m
  labels: {severity: warning}
  annotations: {summary: "Writes of the kind {{ $labels.kind }} to {{ $labels.member_cluster }} keep failing."}

- alert: FlotillaDeliverySlow
  expr: |
    sum by (namespace, job, member_cluster) (rate(template_delivery_duration_seconds_sum{$CONTROLLERS}[5m]))
      / sum by (namespace, job, member_cluster) (rate(template_delivery_duration_seconds_count{$CONTROLLERS}[5m])) > 60
  for: 15m
  labels: {severity: warning}
  annotations: {summary: "Changes take over a minute to reach {{ $labels.member_cluster }}."}

# Reports give way to deliveries on purpose.
- alert: FlotillaQueueSlow
  expr: |
    sum by (namespace, job, name) (rate(workqueue_queue_duration_seconds_sum{$CONTROLLERS, name!="reports"}[5m]))
      / sum by (namespace, job, name) (rate(workqueue_queue_duration_seconds_count{$CONTROLLERS}[5m])) > 60
  for: 15m
  labels: {severity: warning}
  annotations: {summary: "Keys wait for over a minute in the queue {{ $labels.name }}."}

# Here and in the next alert the members' queue is left out, since one member's outage would set both off.
- alert: FlotillaQueueStuck
  expr: |
    sum by (namespace, job, name) (workqueue_depth{$CONTROLLERS, name!="members"}) > 0
    unless sum by (namespace, job, name) (rate(workqueue_work_duration_seconds_count{$CONTROLLERS}[5m])) > 0
  for: 10m
  labels: {severity: critical}
  annotations: {summary: "The queue {{ $labels.name }} has keys waiting, and finishes none."}

- alert: FlotillaReconcileErrors
  expr: |
    sum by (namespace, job, name) (rate(workqueue_retries_total{$CONTROLLERS, name!="members"}[5m]))
      / sum by (namespace, job, name) (rate(workqueue_work_duration_seconds_count{$CONTROLLERS}[5m])) > 0.25
  for: 15m
  labels: {severity: warning}
  annotations: {summary: "Over a quarter of the reconciles in the queue {{ $labels.name }} fail."}

- alert: FlotillaAdmissionErrors
  expr: sum by (namespace, job, path) (rate(flotilla_admission_requests_total{$CONTROLLERS, result="error"}[5m])) > 0
  for: 10m
  labels: {severity: warning}
  annotations: {summary: "The admission webhook {{ $labels.path }} keeps failing."}

- alert: FlotillaCertificateExpiring
  expr: |
    min by (namespace, job) ({__name__=~"flotilla_.+_certificate_expiry_timestamp_seconds", $EVERY_JOB}) - time()
      < $CERTIFICATE_DAYS * 86400
  for: 15m
  labels: {severity: warning}
  annotations: {summary: A certificate has less than $CERTIFICATE_DAYS days left.}

- alert: FlotillaOperatorDown
  expr: absent(leader_election_master_status{$OPERATOR} == 1)
  for: 15m
  labels: {severity: warning}
  annotations: {summary: "No operator is at work, so the control plane is neither repaired nor renewed."}

- alert: FlotillaInstallationNotReady
  expr: max by (namespace, job, name) (flotilla_operator_ready{$OPERATOR}) == 0
  for: 15m
  labels: {severity: warning}
  annotations: {summary: "The Karmada {{ $labels.name }} is not Ready."}
