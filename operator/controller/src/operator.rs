//! Start-up and shutdown.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context as _, bail};
use kube::api::ListParams;
use kube::{Api, Client};
use sandyard_api::{AccessRequest, Environment, GoldenImage, Provider, Workspace};
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::JoinSet;

use crate::admin;
use crate::bootstrap::{self, Agents};
use crate::cluster::{self, Kind, Watched};
use crate::context::{ConfigMapMeta, Context, NamespaceMeta, SecretMeta};

#[derive(clap::Args)]
pub struct Options {
    /// The namespace that holds the signing key and the Providers' Secrets.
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
    /// What to log, as a level or a tracing filter.
    #[arg(long, value_name = "FILTER", env = "SANDYARD_LOG", default_value = "info")]
    pub log: String,
}

/// Returns on SIGTERM or SIGINT, with no clean-up: every step is made to survive a crash.
pub async fn run(options: Options) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    tokio::select! {
        result = serve(options) => result,
        _ = terminate.recv() => Ok(()),
        _ = interrupt.recv() => Ok(()),
    }
}

async fn serve(options: Options) -> anyhow::Result<()> {
    let agent = match &options.agent {
        Some(path) => path.clone(),
        None => std::env::current_exe()?.with_file_name("sandyard-agent"),
    };
    let executable = bootstrap::pack_agent(&agent)?;
    let client = Client::try_default().await.context("cannot find a cluster; set KUBECONFIG")?;
    tokio::try_join!(
        check_access::<Provider>(&client),
        check_access::<GoldenImage>(&client),
        check_access::<Environment>(&client),
        check_access::<Workspace>(&client),
        check_access::<AccessRequest>(&client),
        check_access::<NamespaceMeta>(&client),
        check_access::<SecretMeta>(&client),
        check_access::<ConfigMapMeta>(&client),
    )?;
    let keyring = bootstrap::keyring(&client, &options.namespace).await?;
    let cx = Arc::new(Context::new(client, Agents::new(executable, keyring)?, options));

    let mut tasks = JoinSet::new();
    if let Some(address) = cx.options.admin_listen {
        tasks.spawn(admin::listen(address, cx.clone()).await?);
    }
    // A controller that began on a half-filled cache would take what is missing for deleted.
    tokio::join!(
        cluster::watch::<NamespaceMeta>(&cx, &mut tasks),
        cluster::watch::<SecretMeta>(&cx, &mut tasks),
        cluster::watch::<ConfigMapMeta>(&cx, &mut tasks),
        cluster::watch::<Provider>(&cx, &mut tasks),
        cluster::watch::<GoldenImage>(&cx, &mut tasks),
        cluster::watch::<Environment>(&cx, &mut tasks),
        cluster::watch::<Workspace>(&cx, &mut tasks),
        cluster::watch::<AccessRequest>(&cx, &mut tasks),
    );
    control::<Provider>(&cx, &mut tasks);
    control::<GoldenImage>(&cx, &mut tasks);
    control::<Environment>(&cx, &mut tasks);
    control::<Workspace>(&cx, &mut tasks);
    control::<AccessRequest>(&cx, &mut tasks);
    tasks.spawn(bootstrap::follow_keyring(cx.clone()));
    cx.ready.set(()).expect("start-up happens once");
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "ready");

    tasks.join_next().await.transpose()?;
    bail!("a task that should run for good has ended")
}

fn control<K: Kind>(cx: &Arc<Context>, tasks: &mut JoinSet<()>) {
    tasks.spawn(cluster::control::<K>(cx.clone()));
}

/// One clear message at the start, in place of a watch that retries for ever.
async fn check_access<K: Watched>(client: &Client) -> anyhow::Result<()> {
    match Api::<K>::all(client.clone()).list_metadata(&ListParams::default().limit(1)).await {
        Ok(_) => Ok(()),
        Err(kube::Error::Api(status)) if status.code == 404 => {
            bail!(
                "the CRDs are not installed; run `sandyard crds | kubectl apply --server-side -f -`"
            )
        }
        Err(error) => bail!("cannot list {}: {}", K::plural(&()), cluster::describe(&error)),
    }
}
