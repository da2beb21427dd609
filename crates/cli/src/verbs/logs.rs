//! `flotilla logs`.

use std::io;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use flotilla_object::{ObjectExt, Time};
use flotilla_runtime::lines::LINE_LIMIT;
use futures::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyExt;
use tokio_util::codec::{AnyDelimiterCodec, FramedRead};
use tokio_util::io::StreamReader;

use super::conclude;
use super::pods::{Hunt, Pod};
use super::scope::{self, Scope, ScopeFlags, escape, namespace_name};
use crate::duration;
use crate::terminal::{ReaderGone, aside, emit, report_error};

/// Print the logs of pods, on whichever members have them
///
/// For a workload it takes one pod on each member. When the lines come from several members, each says where from.
#[derive(Debug, clap::Args)]
#[group(id = "logs")]
#[command(after_help = "Examples:
  flotilla logs web-0 --cluster east -c proxy --since 10m
  flotilla logs deployment/web -f
  flotilla logs -l app=web --all-containers --tail 100")]
pub struct Args {
    /// A pod, or a workload or Service as TYPE/NAME
    #[arg(value_name = "POD", required_unless_present = "selector", conflicts_with = "selector")]
    target: Option<String>,
    /// The same as -c
    #[arg(value_name = "CONTAINER", group = "which")]
    inline_container: Option<String>,
    /// The container [default: the pod's default, or its first]
    #[arg(short, long, value_name = "NAME", group = "which")]
    container: Option<String>,
    /// Every container
    #[arg(long, group = "which")]
    all_containers: bool,
    /// Every pod of the workload
    #[arg(long)]
    all_pods: bool,
    /// The pods with these labels
    #[arg(short = 'l', long, value_name = "LABELS", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    selector: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, value_name = "NAME", value_parser = namespace_name)]
    namespace: Option<String>,
    /// Go on printing as more is written
    #[arg(short, long)]
    follow: bool,
    /// The log of the container's run before this one
    #[arg(short, long)]
    previous: bool,
    /// Only the last lines; -1 for all [default: all, or 10 with -l]
    #[arg(long, value_name = "COUNT", allow_negative_numbers = true, value_parser = clap::value_parser!(i64).range(-1..))]
    tail: Option<i64>,
    /// Only what is newer than this, as in 5m
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, conflicts_with = "since_time")]
    since: Option<Duration>,
    /// Only what was written after this, as in 2025-01-31T12:00:00Z
    #[arg(long, value_name = "TIME")]
    since_time: Option<Time>,
    /// At most this much of each log; 0 for all
    #[arg(long, value_name = "COUNT", default_value_t = 0, hide_default_value = true)]
    limit_bytes: u64,
    /// Start each line with its time
    #[arg(long)]
    timestamps: bool,
    /// Start each line with its pod and container
    #[arg(long)]
    prefix: bool,
    /// Exit with 0 although a log could not be read
    #[arg(long)]
    ignore_errors: bool,
    /// How many logs may be followed at once [default: 5 for each member]
    #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
    max_log_requests: Option<u16>,
    /// How long to wait for a workload to have a pod
    #[arg(long, value_name = "DURATION", default_value = "20s", value_parser = duration::parse)]
    pod_running_timeout: Duration,
    /// Let the member's API server read from a kubelet whose certificate it cannot verify
    #[arg(long)]
    insecure_skip_tls_verify_backend: bool,
    #[command(flatten)]
    scope: ScopeFlags,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let sites = args.scope.sites(Scope::Members, args.namespace.as_deref()).await?;
    let hunt = Hunt {
        target: args.target.as_deref(),
        selector: args.selector.as_deref().unwrap_or_default(),
        namespace: scope::namespace(args.namespace.as_deref(), &sites),
        all_pods: args.all_pods,
        patience: args.pod_running_timeout,
    };
    let (pods, mut faults) = hunt.find(&sites).await?;
    match &args.target {
        _ if !pods.is_empty() || !faults.is_empty() => {}
        Some(target) => faults.push(anyhow!("{target} has no pods")),
        None => aside(format!("No resources found in {} namespace.", hunt.namespace)),
    }
    let mut logs = Vec::new();
    for pod in &pods {
        let named = args.container.as_deref().or(args.inline_container.as_deref());
        match pod.container(named, args.all_containers || pods.len() > 1) {
            _ if args.all_containers => logs.extend(pod.containers().map(|it| (pod, it.str_at(&["name"])))),
            Ok(container) => logs.push((pod, container.str_at(&["name"]))),
            Err(error) => faults.push(pod.site.blame(error)),
        }
    }
    let clusters = pods.iter().map(|pod| pod.site.name()).collect::<std::collections::BTreeSet<_>>().len();
    let (count, limit) = (logs.len(), args.max_log_requests.map_or(5 * clusters, usize::from));
    ensure!(!args.follow || count <= limit, "that is {count} logs to follow; allow it with --max-log-requests {count}");
    conclude(&faults);

    let copies = stream::iter(logs).map(async |(pod, container)| {
        let place = format!("pod/{}/{container}", pod.object.name());
        let prefix = match clusters > 1 {
            true => Some(format!("[{}/{place}] ", pod.site.name())),
            false => (args.prefix || args.all_pods).then(|| format!("[{place}] ")),
        };
        args.copy(pod, container, prefix, count == 1).await.map_err(|error| pod.site.blame(error.context(place)))
    });
    let mut copies = Box::pin(copies.buffer_unordered(if args.follow { count.max(1) } else { 1 }));
    let mut is_whole = faults.is_empty();
    while let Some(copied) = copies.next().await {
        match copied {
            Err(error) if error.is::<ReaderGone>() => return Err(error),
            Err(error) => {
                report_error(&error);
                is_whole = false;
            }
            Ok(()) => {}
        }
    }
    Ok(if is_whole || (args.ignore_errors && count > 0) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

impl Args {
    async fn copy(&self, pod: &Pod, container: &str, prefix: Option<String>, is_alone: bool) -> Result<()> {
        let path = format!("{}?container={}{}", pod.path("log")?, escape(container), self.query());
        let body = pod.site.client.stream(&path, "*/*").await?;
        let mut chunks =
            body.into_data_stream().map_err(|error| io::Error::other(format!("the connection broke: {error}")));
        if is_alone && prefix.is_none() {
            while let Some(bytes) = chunks.try_next().await? {
                emit(bytes)?;
            }
            return Ok(());
        }
        // Not `LinesCodec`, since a log need not be UTF-8.
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LINE_LIMIT);
        let (mut lines, prefix) = (FramedRead::new(StreamReader::new(chunks), codec), prefix.unwrap_or_default());
        while let Some(line) = lines.try_next().await? {
            emit([prefix.as_bytes(), &line, b"\n"].concat())?;
        }
        Ok(())
    }

    fn query(&self) -> String {
        let switch = |on: bool| on.then(|| "true".to_owned());
        let tail = self.tail.or(self.selector.as_ref().map(|_| 10)).filter(|count| *count >= 0);
        let since = self.since.map(|span| span.as_millis().div_ceil(1000)).filter(|seconds| *seconds > 0);
        let options = [
            ("follow", switch(self.follow)),
            ("previous", switch(self.previous)),
            ("timestamps", switch(self.timestamps)),
            ("insecureSkipTLSVerifyBackend", switch(self.insecure_skip_tls_verify_backend)),
            ("tailLines", tail.map(|count| count.to_string())),
            ("sinceSeconds", since.map(|seconds| seconds.to_string())),
            ("sinceTime", self.since_time.map(|time| time.to_string())),
            ("limitBytes", (self.limit_bytes > 0).then(|| self.limit_bytes.to_string())),
        ];
        options.into_iter().filter_map(|(name, value)| Some(format!("&{name}={}", escape(&value?)))).collect()
    }
}
