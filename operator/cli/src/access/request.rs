//! One AccessRequest, from its creation to the opened answer. The operator removes it.

use std::time::SystemTime;

use anyhow::{Result, bail};
use kube::ResourceExt;
use kube::api::{ObjectMeta, PostParams};
use sandyard_api::access::{AccessRequestSpec, DEFAULT_TTL, WorkspaceReference};
use sandyard_api::common::Reference;
use sandyard_api::conditions::Verdict;
use sandyard_api::units::Duration;
use sandyard_api::workspace::Owner;
use sandyard_api::{AccessRequest, Workspace, policies};
use sandyard_protocol::grant::{Grant, OneTimeKey};
use sandyard_protocol::scope;
use serde::{Deserialize, Serialize};

use crate::cluster::{Cluster, is_forbidden};
use crate::wait::until_settled;

/// The share of a token's life after which it is replaced.
const USEFUL_LIFE: f64 = 0.8;

#[derive(Debug, thiserror::Error)]
#[error("{}", .0.message)]
pub struct Refused(pub Verdict);

pub struct Ask {
    pub workspace: String,
    pub scopes: Vec<String>,
    pub wake: bool,
    pub ttl: Option<Duration>,
}

#[derive(Serialize, Deserialize)]
pub struct Pass {
    pub grant: Grant,
    pub running: bool,
    /// By this machine's clock, which need not agree with the operator's.
    pub renew_at: SystemTime,
}

impl Pass {
    /// Opens the build log at any of a GoldenImage's VMs.
    pub async fn to_build_log(cluster: &Cluster, golden: &str) -> Result<Self> {
        let key = OneTimeKey::generate();
        let spec = AccessRequestSpec {
            golden_image_ref: Some(Reference { name: golden.to_owned() }),
            public_key: key.public_key(),
            scopes: vec![scope::LOG.to_owned()],
            ..Default::default()
        };
        let (requests, request) = (cluster.api().await?, request_for(golden, spec));
        let created = requests.create(&PostParams::default(), &request).await;
        Self::from_answer(cluster, created.map_err(|error| cluster.explain(error))?, &key).await
    }

    async fn from_answer(
        cluster: &Cluster,
        request: AccessRequest,
        key: &OneTimeKey,
    ) -> Result<Self> {
        let (request, verdict) = until_settled(cluster, request, |_| true).await?;
        let status = request.status.unwrap_or_default();
        let grant = key.open(&status.sealed.ok_or(Refused(verdict))?)?;
        let life = request.spec.ttl.as_ref().map_or(DEFAULT_TTL, Duration::get);
        let renew_at = SystemTime::now() + life.mul_f64(USEFUL_LIFE);
        Ok(Self { grant, running: status.running == Some(true), renew_at })
    }
}

impl Ask {
    pub fn new(workspace: &str, scopes: &[impl AsRef<str>], wake: bool) -> Self {
        let scopes = scopes.iter().map(|scope| scope.as_ref().to_owned()).collect();
        Self { workspace: workspace.to_owned(), scopes, wake, ttl: None }
    }

    pub async fn send(&self, cluster: &Cluster) -> Result<Pass> {
        let key = OneTimeKey::generate();
        let request = self.create(cluster, &key).await?;
        Pass::from_answer(cluster, request, &key).await
    }

    async fn create(&self, cluster: &Cluster, key: &OneTimeKey) -> Result<AccessRequest> {
        // Getting in takes no right to read the Workspace.
        let workspace = match cluster.api::<Workspace>().await?.get(&self.workspace).await {
            Err(error) if is_forbidden(&error) => None,
            found => Some(found.map_err(|error| cluster.explain(error))?),
        };
        let uid = workspace.as_ref().and_then(Workspace::uid);
        let spec = AccessRequestSpec {
            workspace_ref: Some(WorkspaceReference { name: self.workspace.clone(), uid }),
            public_key: key.public_key(),
            scopes: self.scopes.clone(),
            ttl: self.ttl.clone(),
            wake: self.wake.then_some(true),
            ..Default::default()
        };
        let mut request = request_for(&self.workspace, spec);
        let (requests, params) = (cluster.api::<AccessRequest>().await?, PostParams::default());
        let created = match requests.create(&params, &request).await {
            Err(kube::Error::Api(status))
                if status.code == 403 && status.message.contains(policies::ACCESS) =>
            {
                request.spec.as_owner = Some(as_owner(cluster, workspace.as_ref()).await?);
                requests.create(&params, &request).await
            }
            created => created,
        };
        created.map_err(|error| cluster.explain(error))
    }
}

fn request_for(name: &str, spec: AccessRequestSpec) -> AccessRequest {
    // The API server would cut a long name itself, and might leave a dot at the end.
    let start: String = name.chars().take(50).collect();
    let generate_name = Some(format!("{}-", start.trim_end_matches('.')));
    AccessRequest {
        metadata: ObjectMeta { generate_name, ..Default::default() },
        spec,
        status: None,
    }
}

/// The owner that the caller is, or their user if the owners cannot be read.
async fn as_owner(cluster: &Cluster, workspace: Option<&Workspace>) -> Result<Owner> {
    let mut identities = cluster.identities().await?;
    let Some(workspace) = workspace else { return Ok(identities.swap_remove(0)) };
    match identities.iter().find(|identity| workspace.spec.owners.contains(identity)) {
        Some(owner) => Ok(owner.clone()),
        None => bail!(
            "{} is not among the owners of Workspace {}, and lacks the verb connect on it. \
             Ask to be added to spec.owners.",
            identities[0].name,
            workspace.name_any()
        ),
    }
}
