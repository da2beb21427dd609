{apiVersion: v1, kind: Namespace, metadata: {name: shop}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: payments}}
---
apiVersion: policy.karmada.io/v1alpha1
kind: OverridePolicy
metadata: {namespace: shop, name: mirror}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: storefront}]
  overrideRules:
    - targetCluster: {clusterNames: [member3]}
      overriders:
        imageOverrider: [{component: Registry, operator: replace, value: mirror.example.com}]
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {namespace: shop, name: storefront}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: storefront}]
  propagateDeps: true
  placement:
    replicaScheduling: {replicaSchedulingType: Divided}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {namespace: shop, name: backends}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, labelSelector: {matchExpressions: [{key: tier, operator: In, values: [back]}]}}]
  placement:
    clusterAffinity: {clusterNames: [member1, member3]}
---
# No cluster has this label, so the Deployment is unscheduled.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {namespace: shop, name: gpu}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: recommender}]
  placement:
    clusterAffinity: {labelSelector: {matchLabels: {gpu: "true"}}}
---
# It matches nothing.
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {namespace: shop, name: nightly}
spec:
  resourceSelectors: [{apiVersion: batch/v1, kind: CronJob}]
  placement: {}
---
apiVersion: policy.karmada.io/v1alpha1
kind: PropagationPolicy
metadata: {namespace: payments, name: payments}
spec:
  resourceSelectors: [{apiVersion: "*", kind: "*"}]
  placement:
    clusterAffinity: {clusterNames: [member1, member2]}
  flotilla: {drift: {mode: Report}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {namespace: shop, name: settings}, data: {currency: EUR}}
---
{apiVersion: v1, kind: Secret, metadata: {namespace: shop, name: sessions}, stringData: {key: only-for-the-tour}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: storefront}
spec:
  replicas: 6
  selector: {matchLabels: {app: storefront}}
  template:
    metadata: {labels: {app: storefront}}
    spec:
      containers:
        - name: app
          image: "storefront:2.4.1"
          resources: {requests: {cpu: 1, memory: 1Gi}}
          envFrom: [{configMapRef: {name: settings}}, {secretRef: {name: sessions}}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: cart, labels: {tier: back}}
spec:
  replicas: 2
  selector: {matchLabels: {app: cart}}
  template:
    metadata: {labels: {app: cart}}
    spec:
      containers:
        - name: app
          image: "cart:1.9.0"
          resources: {requests: {cpu: 500m, memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: search, labels: {tier: back}}
spec:
  replicas: 1
  selector: {matchLabels: {app: search}}
  template:
    metadata: {labels: {app: search}}
    spec:
      containers:
        - name: app
          image: "search:3.2.4"
          resources: {requests: {cpu: 2, memory: 6Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: shop, name: recommender}
spec:
  replicas: 2
  selector: {matchLabels: {app: recommender}}
  template:
    metadata: {labels: {app: recommender}}
    spec:
      containers:
        - name: app
          image: "recommender:0.8.0"
          resources: {requests: {cpu: 1, memory: 2Gi}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {namespace: payments, name: ledger}
spec:
  replicas: 2
  selector: {matchLabels: {app: ledger}}
  template:
    metadata: {labels: {app: ledger}}
    spec:
      containers:
        - name: app
          image: "ledger:7.1.0"
          resources: {requests: {cpu: 1, memory: 2Gi}}
---
apiVersion: flotilla.io/v1alpha1
kind: RolloutPolicy
metadata: {namespace: shop, name: storefront}
spec:
  resourceSelectors: [{apiVersion: apps/v1, kind: Deployment, name: storefront}]
  stages:
    - {name: canary, clusters: {clusterNames: [member1]}, soakSeconds: 1}
    - {name: production, approval: Manual, maxConcurrent: 2}
  settleSeconds: 1
