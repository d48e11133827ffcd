//! A fresh control plane, the operator with its default settings, and the light simulator.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DynamicObject, ListParams, PostParams, WatchEvent, WatchParams};
use kube::{Api, ResourceExt};
use sandyard_api::{Environment, GoldenImage, Workspace};
use sandyard_e2e::cluster::{Cluster, Storage};
use sandyard_e2e::operator::Operator;
use sandyard_e2e::site::Site;
use sandyard_e2e::tenant::Tenant;
use sandyard_git_server::GitServer;
use serde_json::json;

/// Requests that the benchmark's own client has in flight.
pub const CONCURRENCY: usize = 32;

const PATIENCE: Duration = Duration::from_mins(10);

pub struct Rig {
    pub operator: Operator,
    pub site: Site,
    pub tenant: Tenant,
    pub cluster: Cluster,
}

impl Rig {
    pub async fn start() -> Result<Self> {
        let cluster = Cluster::start(Storage::Durable).await?;
        let operator = Operator::start(&cluster, &[]).await?;
        let site = Site::simulated("vercel", &GitServer::start(None)?, &["--light"]).await?;
        Ok(Self { operator, site, tenant: cluster.tenant("bench").await?, cluster })
    }

    /// Applies the Provider and the Environments `golden` and `image`, and waits until they are Ready.
    pub async fn furnish(&self) -> Result<()> {
        self.site.register(&self.tenant).await?;
        self.golden("web").await?;
        for (name, source) in [("golden", "goldenImageRef: {name: web}"), ("image", "image: dev")] {
            let spec = format!(
                "{{providerRef: {{name: {}}}, source: {{{source}}}, env: [{{name: A, value: b}}]}}",
                self.site.name
            );
            self.tenant.put::<Environment>(name, &spec).await?;
            self.tenant.ready::<Environment>(name).await?;
        }
        Ok(())
    }

    pub async fn golden(&self, name: &str) -> Result<()> {
        let spec = format!(
            "{{providerRef: {{name: {}}}, source: {{build: {{image: dev}}}}}}",
            self.site.name
        );
        self.tenant.put::<GoldenImage>(name, &spec).await
    }

    /// Creates Workspaces all at once, and returns how long it took until a watch had seen each Ready.
    pub async fn workspaces(&self, environment: &str, count: usize) -> Result<Duration> {
        self.batch(&ApiResource::erase::<Workspace>(&()), environment, count, async |_, _| Ok(()))
            .await
    }

    /// The same for any resource of that shape. `then` is what the client does after each create.
    pub async fn batch(
        &self,
        resource: &ApiResource,
        environment: &str,
        count: usize,
        then: impl AsyncFn(&Api<DynamicObject>, DynamicObject) -> Result<()>,
    ) -> Result<Duration> {
        let api = Api::<DynamicObject>::namespaced_with(
            self.cluster.client().clone(),
            &self.tenant.namespace,
            resource,
        );
        let prefix = sandyard_e2e::unique("ws");
        let version = api.list(&ListParams::default().limit(1)).await?.metadata.resource_version;
        let began = Instant::now();
        let creates =
            stream::iter(0..count).map(Ok).try_for_each_concurrent(CONCURRENCY, async |number| {
                let object = DynamicObject::new(&format!("{prefix}-{number}"), resource);
                let object = object.data(
                    json!({"spec": {"environmentRef": {"name": environment}, "power": "Running"}}),
                );
                then(&api, api.create(&PostParams::default(), &object).await?).await
            });
        let all_ready = await_ready(&api, &prefix, count, version.unwrap_or_default());
        tokio::time::timeout(PATIENCE, async { tokio::try_join!(creates, all_ready) })
            .await
            .context("not all became Ready")??;
        Ok(began.elapsed())
    }
}

async fn await_ready(
    api: &Api<DynamicObject>,
    prefix: &str,
    count: usize,
    mut version: String,
) -> Result<()> {
    let mut ready = HashSet::new();
    loop {
        let mut events = api.watch(&WatchParams::default(), &version).await?.boxed();
        while let Some(event) = events.try_next().await? {
            match event {
                WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                    version = object.resource_version().unwrap_or_default();
                    let mut conditions =
                        object.data["status"]["conditions"].as_array().into_iter().flatten();
                    if conditions.any(|it| it["type"] == "Ready" && it["status"] == "True")
                        && object.name_any().starts_with(prefix)
                    {
                        ready.insert(object.name_any());
                    }
                }
                WatchEvent::Error(error) => anyhow::bail!("the watch failed: {error}"),
                WatchEvent::Deleted(_) | WatchEvent::Bookmark(_) => {}
            }
            if ready.len() == count {
                return Ok(());
            }
        }
    }
}
