//! Backups on a schedule: the CronJob that takes them, and what its status says of them. Pure.

use flotilla_install::components::flag;
use flotilla_object::{ObjectExt, Time, syntax};
use flotilla_runtime::manifest;
use k8s_openapi::api::batch::v1::{CronJob, CronJobSpec, JobSpec, JobTemplateSpec};
use k8s_openapi::api::core::v1::{
    ConfigMapVolumeSource, Container, PersistentVolumeClaimVolumeSource, PodSpec, PodTemplateSpec, SecretVolumeSource,
    Volume, VolumeMount,
};
use serde_json::{Value, json};

use super::desired::Desired;
use super::{BackupSchedule, Part, keeper, names, pod, rights};

const MOST_KEPT: u32 = 1000;
/// In seconds. A Job that hangs, as for its volume, would otherwise hold back all later ones.
const DEADLINE: i64 = 3600;
const DIRECTORY: &str = "/backups";
const VAULT: &str = "/etc/flotilla/vault";
const RECORD: &str = "/etc/flotilla/record";
const MACROS: [&str; 7] = ["@hourly", "@daily", "@midnight", "@weekly", "@monthly", "@yearly", "@annually"];

impl BackupSchedule {
    /// Each starts with the name of its field. The values within the schedule are the host's to judge.
    pub(super) fn problems(&self) -> Vec<String> {
        let Self { schedule, keep, claim } = self;
        let is_field = |field: &str| field.chars().all(|c| c.is_ascii_alphanumeric() || "*?/,-".contains(c));
        let fields: Vec<_> = schedule.split_whitespace().collect();
        let is_cron = MACROS.contains(&schedule.as_str()) || (fields.len() == 5 && fields.into_iter().all(is_field));
        let found = [
            (!is_cron).then(|| format!("schedule: {schedule:?} must be like \"0 3 * * *\" or @daily")),
            (!(1..=MOST_KEPT).contains(keep)).then(|| format!("keep: it must be from 1 to {MOST_KEPT}")),
            syntax::dns_subdomain(claim).err().map(|why| format!("claimName: the name {why}")),
        ];
        found.into_iter().flatten().collect()
    }
}

impl Desired<'_> {
    pub fn backup_job(&self) -> Option<Value> {
        let (wanted, backup) = (self.wanted, self.wanted.backup.as_ref()?);
        let workload = keeper::beside(&wanted.flotilla);
        let args = [
            "pod-task".into(),
            "backup".into(),
            flag("directory", DIRECTORY),
            flag("keep", backup.keep),
            flag("vault", VAULT),
            flag("record", RECORD),
        ];
        let read_only = |name, path| VolumeMount { read_only: Some(true), ..manifest::mount(name, path) };
        let mounts =
            vec![read_only("vault", VAULT), read_only("record", RECORD), manifest::mount("backups", DIRECTORY)];
        let named = |name: &str| Volume { name: name.into(), ..Default::default() };
        let vault =
            SecretVolumeSource { secret_name: Some(names::vault(&wanted.name)), ..pod::keys_of(wanted, Part::Backup) };
        let record = ConfigMapVolumeSource { name: names::record(&wanted.name), ..Default::default() };
        let claim = PersistentVolumeClaimVolumeSource { claim_name: backup.claim.clone(), read_only: None };
        let spec = PodSpec {
            restart_policy: Some("Never".into()),
            containers: vec![Container {
                volume_mounts: Some(mounts),
                ..pod::container("backup", "flotilla", &args, Part::Backup, &workload)
            }],
            volumes: Some(vec![
                Volume { secret: Some(vault), ..named("vault") },
                Volume { config_map: Some(record), ..named("record") },
                Volume { persistent_volume_claim: Some(claim), ..named("backups") },
            ]),
            ..pod::blank(wanted, Part::Backup, &workload)
        };
        let template =
            PodTemplateSpec { metadata: Some(manifest::labelled(wanted.selector(Part::Backup))), spec: Some(spec) };
        let job =
            JobSpec { backoff_limit: Some(2), active_deadline_seconds: Some(DEADLINE), template, ..Default::default() };
        let spec = CronJobSpec {
            schedule: backup.schedule.clone(),
            concurrency_policy: Some("Forbid".into()),
            starting_deadline_seconds: Some(DEADLINE),
            successful_jobs_history_limit: Some(1),
            job_template: JobTemplateSpec { metadata: None, spec: Some(job) },
            ..Default::default()
        };
        let metadata = wanted.metadata(&wanted.object_name(Part::Backup), Part::Backup);
        let mut cron = json!(CronJob { metadata, spec: Some(spec), status: None });
        // The beta version, which is all that Kubernetes 1.20 has, has the same fields.
        cron["apiVersion"] = rights::cron_job(self.host_minor).api_version().into();
        let template = &mut cron["spec"]["jobTemplate"]["spec"]["template"];
        pod::decorate(template, &workload);
        pod::tailor(&mut template["spec"], &workload);
        Some(cron)
    }
}

/// When the last good backup ended.
pub(super) fn last_success(cron: &Value) -> Option<Time> {
    cron.str_at(&["status", "lastSuccessfulTime"]).parse().ok()
}

/// A warning, if the last Job has ended without a backup. Kubernetes 1.20 does not say.
pub(super) fn failure(cron: &Value) -> Option<String> {
    let began: Time = cron.str_at(&["status", "lastScheduleTime"]).parse().ok()?;
    let is_over = cron.list_at(&["status", "active"]).is_empty() && cron.api_version() == "batch/v1";
    (is_over && last_success(cron).is_none_or(|ended| ended < began))
        .then(|| format!("the backup of {began} has failed; the last Job of the CronJob {} says why", cron.name()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_backup_has_failed_once_its_job_is_over_without_a_later_success() {
        let [before, began, after] = ["01", "02", "03"].map(|hour| format!("2026-01-01T{hour}:00:00Z"));
        for (status, expected) in [
            (json!({}), false),
            (json!({"lastScheduleTime": began, "active": [{}]}), false),
            (json!({"lastScheduleTime": began, "lastSuccessfulTime": after}), false),
            (json!({"lastScheduleTime": began, "lastSuccessfulTime": before}), true),
            (json!({"lastScheduleTime": began}), true),
        ] {
            assert_eq!(failure(&json!({"apiVersion": "batch/v1", "status": status})).is_some(), expected, "{status}");
        }
    }
}
