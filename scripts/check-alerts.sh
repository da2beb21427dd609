#!/usr/bin/env bash
# Renders the chart's alert rules, checks them, and runs their unit tests in scripts/alert-tests.
# It needs helm and promtool on PATH. Debian's package prometheus has promtool.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# The spec of a PrometheusRule is a rule file. The tests' series are those of this release and namespace.
rules() {
  helm template demo charts/flotilla --namespace fleet --show-only templates/prometheus-rule.yaml \
    --set image=flotilla,monitoring.serviceMonitor.enabled=true,monitoring.prometheusRule.enabled=true "$@" |
    sed '1,/^spec:$/d'
}
rules >"$work/host.rules"
rules --set installMode=agent,agent.clusterName=east,agent.kubeconfig.existingSecret=plane >"$work/agent.rules"
promtool check rules "$work"/*.rules

sed -n 's/^- alert: //p' charts/flotilla/alerts.yaml | while read -r alert; do
  cp "scripts/alert-tests/$alert.yaml" "$work"
  grep -qx "### $alert" docs/monitoring.md || { echo "docs/monitoring.md does not explain $alert" >&2; exit 1; }
done
promtool test rules "$work"/*.yaml
