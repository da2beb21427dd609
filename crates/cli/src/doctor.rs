//! `flotilla doctor`.

use std::time::Duration;

use anyhow::{Result, ensure};
use flotilla_doctor::{self as doctor, Diagnosis, Severity};

use crate::duration;
use crate::output::Format;
use crate::plane::PlaneFlags;
use crate::terminal::say;

/// Examine a control plane, Karmada's too, and name each fault with its remedy
///
/// It reads, and makes dry runs, so it changes nothing. It exits with 1 if there is a fault.
#[derive(Debug, clap::Args)]
#[group(id = "doctor")]
#[command(after_help = "Examples:
  flotilla doctor --kubeconfig /etc/karmada/karmada-apiserver.config
  flotilla doctor --karmada-context karmada-apiserver -o json")]
pub struct Args {
    #[command(flatten)]
    plane: PlaneFlags,
    /// How long to wait for each read
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    timeout: Duration,
    /// The form of the result
    #[arg(long, short, value_name = "FORMAT", default_value = "text")]
    output: Format,
}

pub async fn run(args: Args) -> Result<()> {
    ensure!(!args.timeout.is_zero(), "--timeout must be longer than 0");
    let diagnosis = doctor::judge(&doctor::gather(&args.plane.config().await?, args.timeout).await?);
    match args.output {
        Format::Text => say(text(&diagnosis)),
        Format::Json => say(serde_json::to_string_pretty(&diagnosis)?),
    }
    let faults = diagnosis.findings.iter().filter(|finding| finding.severity == Severity::Fault).count();
    ensure!(faults == 0, "found {faults} {}", if faults == 1 { "fault" } else { "faults" });
    Ok(())
}

fn text(diagnosis: &Diagnosis) -> String {
    // Messages come from whatever server a webhook names.
    let plain = |text: &str| text.replace(char::is_control, " ");
    let mut parts =
        vec![format!("{} at {}", diagnosis.product.as_deref().unwrap_or("The API server"), diagnosis.server)];
    parts.extend(diagnosis.findings.iter().map(|finding| {
        let severity = if finding.severity == Severity::Fault { "fault" } else { "warning" };
        format!("{severity} ({}): {}\n  remedy: {}", finding.check, plain(&finding.problem), plain(&finding.remedy))
    }));
    let untried = diagnosis.untried_webhooks.len();
    match (diagnosis.healthy, untried) {
        (true, 0) => parts.push("No faults found.".into()),
        (true, _) => {
            parts.push(format!("No faults found. Webhooks that no dry run reaches: {untried}; -o json names them."))
        }
        (false, _) => {}
    }
    parts.join("\n\n")
}
