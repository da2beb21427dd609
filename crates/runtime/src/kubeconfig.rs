//! Finding a server and its credentials, by kubectl's rules.

use std::{
    env, fs,
    net::IpAddr,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use flotilla_object::{ObjectExt, yaml};
use kube::{
    Config,
    config::{KubeConfigOptions, Kubeconfig},
};
use serde_json::Value;

/// Fields that name a file, as (list, entry, field). They are relative to the kubeconfig.
const PATHS: [(&str, &str, &str); 4] = [
    ("clusters", "cluster", "certificate-authority"),
    ("users", "user", "client-certificate"),
    ("users", "user", "client-key"),
    ("users", "user", "tokenFile"),
];

/// The named file; else the files of `KUBECONFIG`, merged; else `~/.kube/config`; else the pod's own account.
pub async fn load(path: Option<&Path>, context: Option<&str>) -> Result<Config> {
    let Some(merged) = read(path)? else {
        return Config::incluster().map_err(|_| anyhow!("no kubeconfig found; pass --kubeconfig or set KUBECONFIG"));
    };
    choose(merged, context).await
}

/// A kubeconfig that somebody else wrote, such as one in a Secret. It may read no file and run no program here.
pub async fn self_contained(bytes: &[u8]) -> Result<Config> {
    let mut document = yaml::documents(bytes)?.into_iter().next().context("the kubeconfig is empty")?;
    let plugins = [("users", "user", "exec"), ("users", "user", "auth-provider")];
    for (list, entry, field) in PATHS.into_iter().chain(plugins) {
        if entries(&mut document, list).any(|item| item.at(&[entry, field]).is_some_and(|set| !set.is_null())) {
            bail!("the kubeconfig uses {field}; it must hold its credentials itself, as a token or in -data fields");
        }
    }
    choose(decode(document)?, None).await
}

async fn choose(merged: Kubeconfig, context: Option<&str>) -> Result<Config> {
    let names: Vec<&str> = merged.contexts.iter().map(|context| context.name.as_str()).collect();
    let chosen = context.or(merged.current_context.as_deref()).unwrap_or_default().to_owned();
    if names.is_empty() {
        bail!("the kubeconfig has no contexts; check that it is the right file");
    } else if chosen.is_empty() {
        bail!("the kubeconfig has no current context; name one of: {}", names.join(", "));
    } else if !names.contains(&chosen.as_str()) {
        bail!("the kubeconfig has no context {chosen:?}; name one of: {}", names.join(", "));
    }
    let options = KubeConfigOptions { context: Some(chosen.clone()), ..KubeConfigOptions::default() };
    let names_proxy = names_proxy(&merged, &chosen);
    let config = Config::from_custom_kubeconfig(merged, &options).await;
    let mut config = config.map_err(|error| anyhow!("cannot use context {chosen:?}: {error}"))?;
    let host = config.cluster_url.host().with_context(|| format!("the server of context {chosen:?} is not a URL"))?;
    if !names_proxy && is_loopback(host) {
        // As in kubectl, a proxy from the environment is not for this machine's own servers.
        config.proxy_url = None;
    }
    Ok(config)
}

fn names_proxy(config: &Kubeconfig, context: &str) -> bool {
    let context = config.contexts.iter().find(|named| named.name == context).and_then(|named| named.context.as_ref());
    let cluster = config.clusters.iter().find(|named| Some(&named.name) == context.map(|context| &context.cluster));
    cluster.and_then(|named| named.cluster.as_ref()?.proxy_url.as_ref()).is_some_and(|url| !url.is_empty())
}

pub(crate) fn is_loopback(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// The merged kubeconfig; `None` if no file was named and none is found.
pub fn read(path: Option<&Path>) -> Result<Option<Kubeconfig>> {
    let files = path.map_or_else(default_files, |path| vec![path.to_owned()]);
    let mut merged: Option<Kubeconfig> = None;
    for file in files {
        let next = read_file(&file).with_context(|| format!("cannot read the kubeconfig {}", file.display()))?;
        merged = Some(if let Some(earlier) = merged { earlier.merge(next)? } else { next });
    }
    Ok(merged)
}

/// `Kubeconfig::read` fails on a file in `KUBECONFIG` that is missing, which kubectl skips.
fn default_files() -> Vec<PathBuf> {
    let candidates: Vec<PathBuf> = match env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => env::split_paths(&list).collect(),
        None => env::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    candidates.into_iter().filter(|file| file.exists()).collect()
}

/// `Kubeconfig::read_from` refuses a repeated key, which kubectl accepts, and its errors quote the lines around,
/// which may hold a token.
fn read_file(file: &Path) -> Result<Kubeconfig> {
    let Some(mut document) = yaml::documents(&fs::read(file)?)?.into_iter().next() else {
        return Ok(Kubeconfig::default());
    };
    let folder = std::path::absolute(file)?.parent().map(Path::to_owned).unwrap_or_default();
    let anchor = |value: &mut Value| {
        if let Some(relative) = value.as_str().filter(|text| !text.is_empty()) {
            *value = folder.join(relative).to_string_lossy().into();
        }
    };
    for (list, entry, field) in PATHS {
        entries(&mut document, list).filter_map(|item| item.at_mut(&[entry, field])).for_each(anchor);
        // Base64 that a tool has wrapped.
        let inline = format!("{field}-data");
        for data in entries(&mut document, list).filter_map(|item| item.at_mut(&[entry, &inline])) {
            *data = data.str_at(&[]).split_whitespace().collect::<String>().into();
        }
    }
    for server in entries(&mut document, "clusters").filter_map(|item| item.at_mut(&["cluster", "server"])) {
        if let Some(bare) = server.as_str().filter(|url| !url.contains("://")) {
            *server = format!("https://{bare}").into();
        }
    }
    let commands = entries(&mut document, "users").filter_map(|item| item.at_mut(&["user", "exec", "command"]));
    commands.filter(|command| command.str_at(&[]).contains('/')).for_each(anchor);
    decode(document)
}

fn decode(document: Value) -> Result<Kubeconfig> {
    serde_json::from_value(document).map_err(|error| {
        // The decoder quotes a misplaced value, which may be a token.
        let text = error.to_string();
        let expected = text.rsplit_once(", expected").map(|(_, expected)| format!("somewhere it needs{expected}"));
        anyhow!("it is not a kubeconfig: {}", expected.unwrap_or(text))
    })
}

fn entries<'a>(document: &'a mut Value, list: &str) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    document.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_bare_server_and_wrapped_base64_read_as_in_kubectl() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let text = r#"
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: "127.0.0.1:6443"}}]
users: [{name: a, user: {client-certificate-data: "YWJj\nZGVm\n", tokenFile: token}}]"#;
        fs::write(file.path(), text).unwrap();
        let config = load(Some(file.path()), None).await.unwrap();
        assert_eq!(config.cluster_url, "https://127.0.0.1:6443/");
        assert_eq!(config.auth_info.client_certificate_data.as_deref(), Some("YWJjZGVm"));
        assert_eq!(config.auth_info.token_file.map(PathBuf::from), Some(file.path().with_file_name("token")));
        let error = load(Some(file.path()), Some("b")).await.unwrap_err().to_string();
        assert_eq!(error, "the kubeconfig has no context \"b\"; name one of: a");
    }

    #[test]
    fn a_key_may_repeat_and_an_error_shows_no_token() {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(file.path(), "current-context: a\ncurrent-context: b\n").unwrap();
        assert_eq!(read_file(file.path()).unwrap().current_context.as_deref(), Some("b"));
        assert!(Kubeconfig::read_from(file.path()).is_err(), "kube's reader may do now");
        fs::write(file.path(), "users:\n- name: a\n  user: hunter2\n").unwrap();
        assert!(!format!("{:#}", read_file(file.path()).unwrap_err()).contains("hunter2"));
        assert!(
            Kubeconfig::read_from(file.path()).unwrap_err().to_string().contains("hunter2"),
            "kube's reader may do now"
        );
    }

    #[test]
    fn loopback_hosts_are_known_by_name_and_address() {
        assert_eq!(["localhost", "127.0.0.2", "[::1]", "example.com"].map(is_loopback), [true, true, true, false]);
    }
}
