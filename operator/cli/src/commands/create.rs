use std::sync::Arc;

use anyhow::{Result, bail};
use kube::ResourceExt;
use sandyard_api::common::{GitRef, Reference};
use sandyard_api::workspace::{Owner, OwnerKind, Power, WorkspaceSpec};
use sandyard_api::{Environment, Workspace};

use super::choose;
use crate::cluster::{Cluster, is_forbidden};
use crate::output::Format;
use crate::wait::until_ready;

#[derive(Default, clap::Args)]
pub struct Create {
    /// The new Workspace's name
    pub name: String,
    /// The Environment, if the namespace has more than one
    #[arg(short, long, value_name = "NAME")]
    pub environment: Option<String>,
    /// The branch, tag or commit to check out, in place of the Environment's
    #[arg(long = "ref", value_name = "REF")]
    pub reference: Option<String>,
    /// OnDemand (the default), Running or Stopped
    #[arg(long, value_parser = power)]
    pub power: Option<Power>,
    /// A further user who may get in; repeatable
    #[arg(long, value_name = "USER")]
    pub owner: Vec<String>,
    /// A group that may get in; repeatable
    #[arg(long, value_name = "GROUP")]
    pub owner_group: Vec<String>,
    /// Return once the object exists
    #[arg(long)]
    pub no_wait: bool,
}

impl Create {
    pub(super) async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let mut workspace = self.submit(cluster).await?;
        if !self.no_wait {
            workspace = until_ready(cluster, workspace, |_| true).await?;
        }
        Ok(format.print(format_args!("workspace/{} created", self.name), &workspace)?)
    }

    pub async fn submit(&self, cluster: &Cluster) -> Result<Workspace> {
        let (environment, mut owners) =
            tokio::try_join!(self.choose_environment(cluster), cluster.identities())?;
        owners.truncate(1);
        let users = self.owner.iter().map(|name| (OwnerKind::User, name));
        let groups = self.owner_group.iter().map(|name| (OwnerKind::Group, name));
        for owner in users.chain(groups).map(|(kind, name)| Owner { kind, name: name.clone() }) {
            if !owners.contains(&owner) {
                owners.push(owner);
            }
        }
        let spec = WorkspaceSpec {
            environment_ref: Reference { name: environment },
            power: self.power,
            owners,
            reference: self.reference.clone().map(GitRef),
            ..Default::default()
        };
        let (workspaces, workspace) = (cluster.api().await?, Workspace::new(&self.name, spec));
        let created = workspaces.create(&Default::default(), &workspace).await;
        created.map_err(|error| cluster.explain(error))
    }

    /// A misspelt name is caught here, since the Workspace would wait for it for ever.
    async fn choose_environment(&self, cluster: &Cluster) -> Result<String> {
        let environments = cluster.api::<Environment>().await?;
        match (environments.list_metadata(&Default::default()).await, &self.environment) {
            (Ok(list), named) => choose(
                &format!("Environment in namespace {}", cluster.namespace),
                named.as_deref(),
                list.iter().map(ResourceExt::name_any).collect(),
            ),
            (Err(error), Some(name)) if is_forbidden(&error) => Ok(name.clone()),
            (Err(error), None) if is_forbidden(&error) => {
                bail!("You may not list Environments. Name one with --environment.")
            }
            (Err(error), _) => Err(cluster.explain(error)),
        }
    }
}

fn power(text: &str) -> serde_json::Result<Power> {
    serde_json::from_value(text.into())
}
