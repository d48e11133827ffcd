use std::sync::Arc;

use anyhow::{Result, ensure};
use kube::ResourceExt;
use kube::api::Patch;
use sandyard_api::conditions::{RUNNING, Summarized};
use sandyard_api::{Workspace, annotations};
use sandyard_protocol::scope;
use serde_json::json;

use super::{Target, choose};
use crate::access::Ask;
use crate::cluster::Cluster;
use crate::output::Format;
use crate::wait::until_ready;

#[derive(clap::Args)]
pub struct Wake {
    /// The Workspace
    #[arg(value_name = "NAME")]
    workspace: String,
}

impl Wake {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let name = &self.workspace;
        // A request must name a scope. Its token is thrown away.
        let pass = Ask::new(name, &[scope::TUNNEL], true).send(cluster).await?;
        let json = json!({"name": name, "url": pass.grant.url});
        Ok(format.print(format_args!("workspace/{name} is awake"), &json)?)
    }
}

#[derive(clap::Args)]
#[command(mut_arg("wake", |wake| wake.requires("service")))]
pub struct Restart {
    #[command(flatten)]
    target: Target,
    /// Restart only this service
    #[arg(long)]
    service: Option<String>,
}

impl Restart {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let Some(service) = self.service.as_deref() else {
            return reboot(cluster, &self.target.workspace, format).await;
        };
        let access = self.target.access(cluster, scope::EXEC);
        let (services, client) =
            access.open(|client| async move { Ok((client.services().await?, client)) }).await?;
        choose("service", Some(service), services.into_iter().map(|it| it.name).collect())?;
        let status =
            client.restart_service(service).await.map_err(|error| access.explain(error))?;
        Ok(format.print(format_args!("service/{service} restarted"), &status)?)
    }
}

async fn reboot(cluster: &Cluster, name: &str, format: Format) -> Result<()> {
    let is_suspended = cluster.workspace(name).await?.spec.suspend == Some(true);
    ensure!(!is_suspended, "Workspace {name} is suspended. Unset spec.suspend first.");
    let patch =
        json!({"metadata": {"annotations": {annotations::RESTART: jiff::Timestamp::now()}}});
    let workspaces = cluster.api::<Workspace>().await?;
    let asked = workspaces.patch(name, &Default::default(), &Patch::Merge(patch)).await;
    // Someone else's later restart serves as well.
    let is_echoed = |workspace: &Workspace| {
        let handled = workspace.status.as_ref().and_then(|it| it.handled.restart.as_ref());
        handled == workspace.annotations().get(annotations::RESTART)
    };
    let workspace =
        until_ready(cluster, asked.map_err(|error| cluster.explain(error))?, is_echoed).await?;
    let outcome = match workspace.summary().is_some_and(|summary| summary.is_true(RUNNING)) {
        true => "restarted",
        false => "is not running, and boots when it is next started",
    };
    Ok(format.print(format_args!("workspace/{name} {outcome}"), &workspace)?)
}
