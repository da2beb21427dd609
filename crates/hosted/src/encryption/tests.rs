use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use flotilla_install::encryption::Key;
use flotilla_install::encryption::Mode::{Decrypt, Encrypt};
use serde_json::json;

use super::*;

const NOBODY: Servers = Servers { deployment: None, is_rolled_out: false, pods: Vec::new() };

fn pod(mode: Option<Mode>) -> Value {
    json!({"spec": {"containers": [{"command": Vec::from_iter(mode.map(argument))}]}})
}

fn own() -> Installation {
    let mut installation = Installation::default();
    installation.api_server.extra_args = vec![flag(FLAG, "/theirs.yaml")];
    installation
}

#[test]
fn no_replica_encrypts_before_all_decrypt() {
    let (old, reader, writer) = (None, Some(Decrypt), Some(Encrypt));
    for (template, is_rolled_out, pods, next, is_over) in [
        (None, false, &[][..], Encrypt, true),
        (None, false, &[old], Decrypt, false),
        (Some(old), true, &[old, old], Decrypt, false),
        (Some(old), false, &[], Decrypt, false),
        (Some(reader), false, &[reader], Decrypt, false),
        // The old pod is on its way out, which a Deployment does not count.
        (Some(reader), true, &[reader, reader, old], Decrypt, false),
        (Some(reader), true, &[reader, reader], Encrypt, false),
        (Some(writer), true, &[writer, reader], Encrypt, false),
        (Some(writer), true, &[writer, writer], Encrypt, true),
        // Somebody has rolled the Deployment back.
        (Some(old), false, &[writer, old], Encrypt, false),
    ] {
        let deployment = template.map(|mode| json!({"spec": {"template": pod(mode)}}));
        let evicted = json!({"status": {"phase": "Failed"}});
        let live = Vec::from_iter(pods.iter().copied().map(pod).chain([evicted]));
        let servers = Servers { deployment: deployment.as_ref(), is_rolled_out, pods: live.iter().collect() };
        assert_eq!((servers.mode(), servers.all_encrypt()), (next, is_over), "{template:?} {pods:?}");
    }
}

#[test]
fn a_key_is_made_only_while_nothing_needs_another() {
    let (key, other) = (Key::generate().unwrap(), Key::generate().unwrap());
    let (right, wrong) = (key.text(), other.text());
    let vault = |text: Option<&str>| {
        Vault::read(text.map(|text| json!({"data": {"plane.encryption.key": STANDARD.encode(text)}})).as_ref())
    };
    for (is_named, started, removed, text, expected) in [
        (false, true, false, None, ""),
        (true, false, false, None, ""),
        (true, true, false, Some(&*right), ""),
        (true, true, false, None, "is gone"),
        (true, true, true, None, "is gone"),
        (true, true, false, Some(&*wrong), "is not the key flotilla-"),
        (true, true, true, Some(&*wrong), ""),
        (false, false, false, Some("rubbish"), "cannot use the encryption key"),
    ] {
        let mut record = Stored { started, removed, ..Stored::default() };
        record.settled.encryption_key = is_named.then(|| key.name());
        let found = refusal(&Installation::default(), &record, &vault(text), &NOBODY).unwrap_or_default();
        assert!(found.contains(expected) && found.is_empty() == expected.is_empty(), "{expected}: {found}");
        // A key that cannot be read may be the mark of a restore that has not finished.
        assert_eq!(refusal(&own(), &record, &vault(text), &NOBODY).is_some(), text == Some("rubbish"));
    }
    // The record is lost too.
    let running = pod(Some(Encrypt));
    let servers = Servers { pods: vec![&running], ..NOBODY };
    assert!(refusal(&Installation::default(), &Stored::default(), &vault(None), &servers).is_some());
}

#[test]
fn a_change_of_hands_is_explained() {
    let mut ours = Stored::default();
    assert_eq!(advice(&ours, &own()), None);
    ours.settled.encryption_key = Some("flotilla-0a".into());
    assert!(advice(&ours, &own()).unwrap().contains("must list the secretbox key flotilla-0a"));
    assert_eq!(advice(&ours, &Installation::default()), None);
    let theirs = Stored { installation: own(), ..Stored::default() };
    assert!(advice(&theirs, &Installation::default()).unwrap().contains("a key of your own"));
}

#[test]
fn a_users_own_configuration_stands_alone() {
    let printed = json!(crate::manifests(&own(), 34).into_iter().flat_map(|(_, all)| all).collect::<Vec<_>>());
    let printed = printed.to_string();
    assert!(printed.contains("\"--encryption-provider-config=/theirs.yaml\""));
    assert!(["encrypt.json", "decrypt.json", "encrypt-stored"].iter().all(|ours| !printed.contains(ours)));
}
