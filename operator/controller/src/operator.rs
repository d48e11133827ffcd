//! Start-up and shutdown.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, anyhow, ensure};
use kube::Client;
use sandyard_api::{AccessRequest, Environment, GoldenImage, Provider, Workspace};
use sandyard_protocol::client::Connector;
use sandyard_providers::{Executable, outbound};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::admin::{self, Role};
use crate::bootstrap::{self, Agents, Store};
use crate::cluster::{self, Kind};
use crate::context::{Context, NamespaceMeta};
use crate::election::Election;
use crate::telemetry;

#[derive(clap::Args)]
pub struct Options {
    /// The namespace that holds the lease, the signing key and the Providers' Secrets.
    #[arg(long, env = "SANDYARD_NAMESPACE")]
    pub namespace: String,
    /// The static agent to put into VMs [default: sandyard-agent beside this program]
    #[arg(long, value_name = "PATH")]
    agent: Option<PathBuf>,
    /// Serve /healthz, /readyz and /metrics on this address.
    #[arg(long, value_name = "ADDR")]
    admin_listen: Option<SocketAddr>,
    /// How often to list each account's VMs, which is how drift is found.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    pub inventory_interval: Duration,
    /// How long a golden's stop snapshot may take before the build fails.
    #[arg(long, value_name = "DURATION", default_value = "3m", value_parser = humantime::parse_duration)]
    pub snapshot_timeout: Duration,
    /// How long a standby waits for a leader that has stopped renewing its lease.
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = short_duration)]
    lease_duration: Duration,
    /// How often watches are renewed, and so how soon a silent one is noticed.
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = short_duration)]
    pub watch_timeout: Duration,
    /// PEM certificates to trust at vendors and VMs, besides the system's.
    #[arg(long, value_name = "PATH")]
    ca_file: Option<PathBuf>,
    #[command(flatten)]
    pub telemetry: telemetry::Options,
}

fn short_duration(text: &str) -> anyhow::Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    let allowed = Duration::from_secs(2)..=Duration::from_mins(4);
    ensure!(allowed.contains(&duration), "it must be between 2s and 4m");
    Ok(duration)
}

/// Returns on SIGTERM or SIGINT. It gives up the lease and does no other clean-up, since every step
/// is made to survive a crash.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut election = None;
    let result = tokio::select! {
        result = serve(options, &mut election) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    };
    if let Some(election) = election {
        election.resign().await;
    }
    result
}

async fn serve(options: Options, election: &mut Option<Election>) -> anyhow::Result<()> {
    let exporter = options.telemetry.install()?;
    if let Some(path) = &options.ca_file {
        trust(path).with_context(|| format!("cannot use --ca-file {}", path.display()))?;
    }
    let connector = Connector::with_remote(outbound::route(reqwest::Client::builder())?)?;
    let executable = bootstrap::pack_agent(&match &options.agent {
        Some(path) => path.clone(),
        None => std::env::current_exe()?.with_file_name("sandyard-agent"),
    })?;

    let (mut tasks, role) = (JoinSet::new(), watch::Sender::new(Role::Starting));
    if let Some(exporter) = exporter {
        tasks.spawn(exporter.connect()?);
    }
    if let Some(address) = options.admin_listen {
        tasks.spawn(admin::listen(address, role.subscribe()).await?);
    }

    // Each has connections of its own, so that no flood of work can hold up the lease.
    let config = cluster::config(options.watch_timeout).await?;
    let client = || Client::try_from(config.clone());
    cluster::preflight(client()?, &options.namespace).await?;
    let election =
        election.insert(Election::new(client()?, &options.namespace, options.lease_duration)?);
    let stand_by = || {
        if let Role::Starting = role.send_replace(Role::Standby) {
            tracing::info!("standing by");
        }
    };
    election.win(stand_by).await;
    role.send_replace(Role::Starting);

    let lead = async {
        let cx = take_over(client()?, executable, connector, options, &mut tasks).await?;
        role.send_replace(Role::Leader(cx));
        tracing::info!(version = env!("CARGO_PKG_VERSION"), "leading");
        tasks.join_next().await.transpose()?;
        Err(anyhow!("a task that should run for good has ended"))
    };
    tokio::select! {
        result = lead => result,
        lost = election.hold() => Err(lost),
    }
}

fn trust(path: &Path) -> anyhow::Result<()> {
    Ok(outbound::trust(&std::fs::read(path)?)?)
}

/// The caches are filled only now, so that they hold all that the last leader wrote.
async fn take_over(
    client: Client,
    executable: Executable,
    connector: Connector,
    options: Options,
    tasks: &mut JoinSet<()>,
) -> anyhow::Result<Arc<Context>> {
    let keyring = bootstrap::keyring(&client, &options.namespace).await?;
    let cx = Context::new(client, Agents::new(executable, keyring, connector), options);
    cx.served.watch(Store::Secret, &cx.options.namespace);
    // A controller that began on a half-filled cache would take what is missing for deleted.
    tokio::join!(
        cx.served.settled(&cx.options.namespace),
        cluster::watch::<NamespaceMeta>(&cx, tasks),
        cluster::watch::<Provider>(&cx, tasks),
        cluster::watch::<GoldenImage>(&cx, tasks),
        cluster::watch::<Environment>(&cx, tasks),
        cluster::watch::<Workspace>(&cx, tasks),
        cluster::watch::<AccessRequest>(&cx, tasks),
    );
    control::<Provider>(&cx, tasks);
    control::<GoldenImage>(&cx, tasks);
    control::<Environment>(&cx, tasks);
    control::<Workspace>(&cx, tasks);
    control::<AccessRequest>(&cx, tasks);
    tasks.spawn(bootstrap::follow_keyring(cx.clone()));
    Ok(cx)
}

fn control<K: Kind>(cx: &Arc<Context>, tasks: &mut JoinSet<()>) {
    tasks.spawn(cluster::control::<K>(cx.clone()));
}
