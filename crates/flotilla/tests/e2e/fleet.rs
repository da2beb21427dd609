//! Running a fleet from day to day: drift, tenants and maintenance.

mod drift;
mod maintenance;
mod tenants;

use crate::harness::manifests::policy;

const IMAGE: &str = "/spec/template/spec/containers/0/image";

/// The policy `all`, for all that a user has made in the namespace.
fn everything(fields: &str) -> String {
    policy(fields).replace("apiVersion: apps/v1, kind: Deployment", "apiVersion: '*', kind: '*'")
}

fn on(clusters: &str) -> String {
    format!("placement: {{clusterAffinity: {{clusterNames: [{clusters}]}}}}")
}

/// A patch for a Deployment, and a pattern.
fn with_image(image: &str) -> String {
    format!("{{spec: {{template: {{spec: {{containers: [{{name: app, image: '{image}'}}]}}}}}}}}")
}

fn secret(name: &str, value: &str) -> String {
    format!("{{apiVersion: v1, kind: Secret, metadata: {{name: {name}}}, stringData: {{key: {value}}}}}")
}
