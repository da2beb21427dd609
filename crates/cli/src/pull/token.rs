//! `flotilla token`.

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_api::agent::TOKEN_GROUP;
use flotilla_membership::pull::token::{self, Listed, Terms, USAGES};
use flotilla_membership::pull::trust;
use flotilla_runtime::{Client, Config, clock};

use crate::duration;
use crate::plane::PlaneFlags;
use crate::terminal::{say, table};

/// Manage the bootstrap tokens with which clusters register in pull mode
#[derive(Debug, clap::Args)]
#[group(id = "token-command")]
#[command(after_help = "Examples:
  flotilla token create --print-register-command
  flotilla token list")]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Create a token, and print it
    #[command(after_help = "Examples:
  flotilla token create --print-register-command
  flotilla token create --cluster-name east --ttl 15m
  flotilla token create --max-clusters 20")]
    Create {
        #[command(flatten)]
        plane: PlaneFlags,
        /// Print the whole `flotilla register` command, with the endpoint and the authority's hash
        #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        print_register_command: Option<bool>,
        /// How long the token lasts; 0 for ever
        #[arg(long, value_name = "DURATION", default_value = "24h", value_parser = duration::parse)]
        ttl: Duration,
        /// What it can be used for; `register` needs both
        #[arg(long, value_name = "USAGE,...", value_delimiter = ',', value_parser = USAGES, default_values = USAGES)]
        usages: Vec<String>,
        /// The groups that it authenticates as
        #[arg(long, value_name = "GROUP,...", value_delimiter = ',', default_value = TOKEN_GROUP)]
        groups: Vec<String>,
        /// A note for `token list`
        #[arg(long, value_name = "TEXT")]
        description: Option<String>,
        /// Let it register this cluster alone, or replace the certificate that this cluster has lost
        #[arg(long, value_name = "NAME")]
        cluster_name: Option<String>,
        /// How many clusters it can register, up to 1000; 0 for any number
        #[arg(long, value_name = "N", default_value_t = 1, conflicts_with = "cluster_name")]
        #[arg(value_parser = clap::value_parser!(u16).range(..=1000))]
        max_clusters: u16,
    },
    /// List the tokens
    #[command(after_help = "Example:\n  flotilla token list --kubeconfig plane.yaml")]
    List {
        #[command(flatten)]
        plane: PlaneFlags,
    },
    /// Delete tokens; the clusters that they registered stay
    #[command(after_help = "Example:\n  flotilla token delete a1b2c3")]
    Delete {
        /// A token, or the part before its dot
        #[arg(required = true, value_name = "TOKEN")]
        tokens: Vec<String>,
        #[command(flatten)]
        plane: PlaneFlags,
    },
}

pub async fn run(args: Args) -> Result<()> {
    match args.action {
        Action::Create {
            plane,
            print_register_command,
            ttl,
            usages,
            groups,
            description,
            cluster_name,
            max_clusters,
        } => {
            let config = plane.config().await?;
            let command = (print_register_command == Some(true)).then(|| register_command(&config)).transpose()?;
            let named = cluster_name.as_ref().map(|name| format!(" --cluster-name {name}")).unwrap_or_default();
            let description = description.unwrap_or_default();
            let terms = Terms { ttl, usages, groups, description, cluster: cluster_name, max_clusters };
            let token = token::create(&Client::new(&config)?, &terms).await?.whole();
            say(command.map_or(token.clone(), |(start, end)| format!("{start} --token {token} {end}{named}")));
        }
        Action::List { plane } => {
            let tokens = token::list(&Client::new(&plane.config().await?)?).await?;
            let heading = "TOKEN\tTTL\tEXPIRES\tUSAGES\tDESCRIPTION\tEXTRA GROUPS\tCLUSTERS".to_owned();
            say(table(&Vec::from_iter([heading].into_iter().chain(tokens.iter().map(row)))));
        }
        Action::Delete { tokens, plane } => {
            let ids = tokens.iter().map(|text| token::id_of(text)).collect::<Result<Vec<_>>>()?;
            let plane = Client::new(&plane.config().await?)?;
            for id in ids {
                token::delete(&plane, &id).await?;
                say(format_args!("bootstrap token {id:?} deleted"));
            }
        }
    }
    Ok(())
}

/// What stands before the token, and what after.
fn register_command(config: &Config) -> Result<(String, String)> {
    let pins: Vec<String> = config.root_cert.iter().flatten().filter_map(|der| trust::pin(der)).collect();
    ensure!(!pins.is_empty(), "the kubeconfig names no certificate authority, so there is no hash to print");
    let url = config.cluster_url.to_string();
    let endpoint = url.trim_start_matches("https://").trim_end_matches('/');
    let is_plain = endpoint.chars().all(|c| c.is_ascii_alphanumeric() || ".:-/".contains(c));
    let endpoint = if is_plain { endpoint.into() } else { crate::terminal::shell_word(endpoint.as_ref()) };
    Ok((format!("flotilla register {endpoint}"), format!("--discovery-token-ca-cert-hash {}", pins.join(","))))
}

fn row(listed: &Listed) -> String {
    let ttl = match listed.expires.map(|end| end.seconds_since(clock::now())) {
        None => "<forever>".into(),
        Some(..=0) => "<expired>".into(),
        Some(seconds @ ..120) => format!("{seconds}s"),
        Some(seconds @ ..7200) => format!("{}m", seconds / 60),
        Some(seconds) => format!("{}h", seconds / 3600),
    };
    let expires = listed.expires.map_or("<never>".into(), |end| end.to_string());
    let allowance = &listed.allowance;
    let clusters = allowance.most.map_or("<any>".into(), |most| format!("{}/{most}", allowance.admitted.len()));
    let cells = [
        &listed.token.whole(),
        &ttl,
        &expires,
        &listed.usages.join(","),
        &listed.description,
        &listed.groups,
        &clusters,
    ];
    cells.map(|cell| if cell.is_empty() { "<none>".into() } else { cell.replace(char::is_control, " ") }).join("\t")
}
