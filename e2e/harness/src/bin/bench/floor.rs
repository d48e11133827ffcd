//! The API server's own limit: the three writes that a Workspace takes, with no operator. They go
//! to a copy of the CRD in another group, so they cost the same and the operator never sees them.

use std::time::Duration;

use anyhow::{Context, Result};
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, ResourceExt};
use sandyard_api::{FINALIZER, Workspace};
use sandyard_e2e::eventually;
use serde_json::{Value, json};

use crate::rig::Rig;

pub struct Floor<'a> {
    rig: &'a Rig,
    resource: ApiResource,
    /// As the operator wrote it for a real Workspace.
    status: Value,
}

impl<'a> Floor<'a> {
    /// At least one Workspace must be Ready.
    pub async fn install(rig: &'a Rig) -> Result<Self> {
        let mut crd = sandyard_api::crds()
            .into_iter()
            .find(|crd| crd.spec.names.kind == "Workspace")
            .context("no CRD")?;
        crd.spec.group = "floor.example.com".into();
        crd.metadata.name = Some(format!("workspaces.{}", crd.spec.group));
        rig.cluster.kubectl(&["create", "-f", "-"], &serde_json::to_string(&crd)?).await?;

        let api_version = format!("{}/v1alpha1", crd.spec.group);
        let resource = ApiResource {
            group: crd.spec.group,
            api_version,
            ..ApiResource::erase::<Workspace>(&())
        };
        let status =
            json!(rig.tenant.list::<Workspace>().await?.first().context("no Workspace")?.status);
        let floor = Self { rig, resource, status };
        eventually("the copy of the CRD", async || Ok(floor.run(1).await.ok())).await?;
        Ok(floor)
    }

    pub async fn run(&self, count: usize) -> Result<Duration> {
        let finish = async |api: &Api<DynamicObject>, object: DynamicObject| {
            let (name, params) = (object.name_any(), PatchParams::default());
            let object = api
                .patch(
                    &name,
                    &params,
                    &guarded(&object, "/metadata/finalizers", &json!([FINALIZER]))?,
                )
                .await?;
            api.patch_status(&name, &params, &guarded(&object, "/status", &self.status)?).await?;
            Ok(())
        };
        self.rig.batch(&self.resource, "golden", count, finish).await
    }
}

fn guarded(object: &DynamicObject, path: &str, value: &Value) -> Result<Patch<()>> {
    Ok(Patch::Json(serde_json::from_value(json!([
        {"op": "replace", "path": "/metadata/resourceVersion", "value": object.resource_version()},
        {"op": "add", "path": path, "value": value},
    ]))?))
}
