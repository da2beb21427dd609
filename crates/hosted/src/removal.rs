//! Taking an installation down, one step at a time. The record goes last, so that a removal can always be resumed.

use anyhow::Result;
use flotilla_object::ObjectExt;
use flotilla_runtime::Client;
use flotilla_runtime::builtin::{NODE, POD, SECRET};
use serde_json::Value;

use super::desired::Desired;
use super::names::{MEMBER_LABEL, PART_LABEL};
use super::objects::{Objects, is_written, title};
use super::reconcile::as_state;
use super::replacement::Phase;
use super::rights::{CLAIM, VOLUME};
use super::vault::Vault;
use super::{Etcd, Installation, Part, Refusal, Removal, State, Storage, Stored, check, names};

/// Deletes what can be deleted now. Of `installation`, only the name, the namespace and the manager count.
///
/// The authorities and etcd's data stay unless `purge` is set. An external etcd is never touched, so the
/// key that its data is encrypted with stays even then.
pub async fn remove_step(client: &Client, installation: &Installation, purge: bool) -> Result<Removal> {
    let objects = Objects::read(client, installation).await?;
    let record = objects.record()?;
    if let Some(reason) = record.as_ref().and_then(|record| check::foreign(record, installation)) {
        return Err(Refusal(vec![reason]).into());
    }
    let mut teardown = Teardown { objects, name: &installation.name, record, kept: Vec::new() };
    let waiting = teardown.reconcile(purge).await?;
    let deleted = teardown.objects.changes.into_iter().filter(|(verb, _)| *verb == "deleted").map(|(_, it)| it);
    Ok(Removal {
        deleted: deleted.collect(),
        kept: if waiting.is_none() { teardown.kept } else { Vec::new() },
        waiting,
    })
}

struct Teardown<'a> {
    objects: Objects<'a>,
    name: &'a str,
    record: Option<Stored>,
    kept: Vec<String>,
}

impl Teardown<'_> {
    /// Gives what it waits for.
    async fn reconcile(&mut self, purge: bool) -> Result<Option<String>> {
        self.mark_removed().await?;
        let lasting = [names::record(self.name), names::vault(self.name)];
        let is_lasting = |it: &Value| it.kind() == CLAIM.kind || lasting.iter().any(|name| name == it.name());
        let is_running = |it: &Value| !(is_lasting(it) || (purge && is_remover(it)));
        if let Some(waiting) = self.clear(is_running).await? {
            return Ok(Some(waiting));
        }
        if let Some(etcd @ Etcd::External(_)) = self.record.as_ref().map(|record| &record.installation.etcd) {
            let prefix = etcd.prefix();
            self.kept.push(format!("the keys under {prefix} in the external etcd, which only its owner deletes"));
        }
        if !purge {
            self.kept.extend(self.directories().into_iter().map(|(.., place)| format!("etcd's data in {place}")));
        } else {
            let notes = self.kept.len();
            if let Some(waiting) = self.purge_directories().await? {
                return Ok(Some(waiting));
            }
            if let Some(waiting) = self.purge_claims().await? {
                return Ok(Some(waiting));
            }
            if self.kept.len() > notes {
                // With the record, another purge can try again.
                self.objects.delete_where(is_remover).await?;
            } else {
                self.note_lost_nodes_and_volumes().await?;
                let has_key = self.spare_encryption_key().await?;
                let goes = |it: &Value| !(has_key && it.name() == lasting[1]);
                self.objects.delete_where(|it| goes(it) && it.name() != lasting[0]).await?;
                self.objects.delete_where(goes).await?;
            }
        }
        for object in self.objects.all().filter(|it| is_lasting(it) && !it.is_terminating()) {
            let content = match object.kind() {
                "Secret" => Vault::read(Some(object)).contents(),
                "ConfigMap" => "the settings",
                _ => "etcd's data",
            };
            self.kept.push(format!("{content} in the {}", title(object)));
        }
        Ok(None)
    }

    async fn mark_removed(&mut self) -> Result<()> {
        let Some(record) = &mut self.record else { return Ok(()) };
        record.removed = true;
        // Another Service may take the port, and a restore may bring files that are not etcd's user's.
        record.settled.node_port = None;
        record.settled.prepared.clear();
        // What etcd knows of that member may change with a restore, so a replacement starts over.
        record.settled.replacement.iter_mut().for_each(|replacement| replacement.phase = Phase::Swapping);
        match record.installation.local_etcd().map(|etcd| &etcd.storage) {
            Some(Storage::EmptyDir { .. }) => record.started = false,
            Some(Storage::HostPath { .. }) => {
                // A run that was cut short may have made a directory without recording it.
                for pod in self.objects.of(&POD).filter(|it| it["status"]["phase"] == "Succeeded" && is_written(it)) {
                    if let Some(member) = pod.label(MEMBER_LABEL).filter(|_| pod.name().ends_with("-prepare-data")) {
                        record.settled.nodes.insert(member.into(), pod.str_at(&["spec", "nodeName"]).into());
                    }
                }
            }
            _ => {}
        }
        self.objects.save(&record.object()).await
    }

    /// Takes all else out of the vault, if data in an external etcd needs its key. Says whether it does.
    async fn spare_encryption_key(&mut self) -> Result<bool> {
        let vault = Vault::read(self.objects.get(&SECRET, &names::vault(self.name)));
        let Some(alone) = vault.encryption_key_alone() else { return Ok(false) };
        match self.record.as_ref().map(|record| &record.installation) {
            Some(installation) if installation.local_etcd().is_none() => {
                self.objects.save(&alone.object(installation)).await.map(|()| true)
            }
            Some(_) => Ok(false),
            // An earlier purge has left it so.
            None => Ok(alone == vault),
        }
    }

    /// Deletes the chosen objects, and names one that is still there.
    async fn clear(&mut self, chosen: impl Fn(&Value) -> bool) -> Result<Option<String>> {
        self.objects.delete_where(&chosen).await?;
        let is_ours = |it: &Value| {
            is_written(it)
                || it.annotation(super::pod::TEMPLATE).is_some()
                || it.label(PART_LABEL) == Some(Part::Backup.name())
        };
        Ok(self.objects.all().find(|it| chosen(it) && is_ours(it)).map(|it| format!("the {} to go", title(it))))
    }

    /// Each member that has a directory, its node, and both in words.
    fn directories(&self) -> Vec<(String, String, String)> {
        let Some(Stored { installation, settled, .. }) = &self.record else { return Vec::new() };
        let Some(Storage::HostPath { path }) = installation.local_etcd().map(|etcd| &etcd.storage) else {
            return Vec::new();
        };
        let describe = |(member, node): (&String, &String)| {
            let directory = format!("{}/{}", path.trim_end_matches('/'), installation.member_directory(member));
            (member.clone(), node.clone(), format!("{directory} on the node {node}"))
        };
        settled.nodes.iter().map(describe).collect()
    }

    async fn purge_directories(&mut self) -> Result<Option<String>> {
        let mut waiting = None;
        for (member, node, place) in self.directories() {
            let Some(record) = &mut self.record else { break };
            let Some(etcd) = record.installation.local_etcd() else { break };
            if !is_up(&self.objects, &node).await? {
                continue;
            }
            let pod = Desired::new(record, &Vault::default()).remover(etcd, &member, &node);
            let launched = self.objects.launch(&pod).await;
            let live = self.objects.like(&pod).unwrap_or(&pod);
            let state = match launched {
                Err(error) => as_state(error)?,
                Ok(()) if live["status"]["phase"] == "Succeeded" => {
                    record.settled.nodes.remove(&member);
                    record.started &= !record.settled.nodes.is_empty();
                    self.objects.save(&record.object()).await?;
                    continue;
                }
                Ok(()) => self.objects.state_of(live).await,
            };
            match state {
                State::Stalled(stall) => {
                    self.kept.push(format!("etcd's data in {place}, which was not deleted: {stall}"))
                }
                _ => waiting = Some(format!("{place} to be deleted")),
            }
        }
        Ok(waiting)
    }

    async fn purge_claims(&mut self) -> Result<Option<String>> {
        if let Some(record) = &mut self.record {
            let volumes = self.objects.of(&CLAIM).filter_map(|claim| claim["spec"]["volumeName"].as_str());
            record.settled.released.extend(volumes.map(String::from));
            self.objects.save(&record.object()).await?;
        }
        self.clear(|object| object.kind() == CLAIM.kind).await
    }

    /// What no later purge could delete either.
    async fn note_lost_nodes_and_volumes(&mut self) -> Result<()> {
        if let Some(Stored { settled, .. }) = &self.record {
            let left = |(member, node): &(String, String)| {
                format!("any directory that the replaced {member} has left on the node {node}")
            };
            self.kept.extend(settled.abandoned.iter().map(left));
        }
        let stranded = self.directories().into_iter();
        self.kept
            .extend(stranded.map(|(.., place)| format!("etcd's data in {place}, since that node is gone or down")));
        for name in self.record.iter().flat_map(|record| &record.settled.released).collect::<Vec<_>>() {
            let volume = self.objects.api(&VOLUME).get::<Value>(name).await?.unwrap_or_default();
            if volume["spec"]["persistentVolumeReclaimPolicy"] == "Retain" {
                self.kept.push(format!("etcd's data in the PersistentVolume {name}, whose reclaim policy is Retain"));
            }
        }
        Ok(())
    }
}

fn is_remover(object: &Value) -> bool {
    object.kind() == POD.kind && object["spec"]["containers"][0]["name"] == "remove-data"
}

async fn is_up(objects: &Objects<'_>, node: &str) -> Result<bool> {
    Ok(objects.api(&NODE).get::<Value>(node).await?.as_ref().is_some_and(super::observe::is_ready))
}
