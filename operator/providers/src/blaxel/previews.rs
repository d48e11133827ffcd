//! Previews are a sandbox's routes. A request to a public one wakes it.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use serde::Deserialize;
use serde_json::json;

use super::Blaxel;
use super::client::Intent;
use super::sandbox::Sandbox;
use crate::Result;

#[derive(Deserialize)]
pub struct Preview {
    metadata: Metadata,
    spec: Spec,
}

#[derive(Deserialize)]
struct Metadata {
    name: String,
}

#[derive(Deserialize)]
struct Spec {
    url: String,
    #[serde(default)]
    public: bool,
}

fn name(port: u16) -> String {
    format!("sandyard-{port}")
}

fn of_port(previews: &[Preview], port: u16) -> Option<&Preview> {
    previews.iter().find(|preview| preview.metadata.name == name(port))
}

pub fn routes(sandbox: &Sandbox, previews: &[Preview]) -> BTreeMap<u16, String> {
    let route = |port| Some((port, of_port(previews, port)?.spec.url.clone()));
    sandbox.ports().into_iter().filter_map(route).collect()
}

pub fn are_public(sandbox: &Sandbox, previews: &[Preview]) -> bool {
    sandbox.ports().into_iter().all(|port| of_port(previews, port).is_some_and(|it| it.spec.public))
}

impl Blaxel {
    pub(super) async fn previews(&self, sandbox: &Sandbox) -> Result<Vec<Preview>> {
        let path = ["sandboxes", sandbox.name(), "previews"];
        let answer = self.client.control().send(Intent::Read, &path, |request| request).await?;
        Ok(answer.json::<Option<_>>()?.unwrap_or_default())
    }

    /// Gives each port a preview. A private one keeps its address, and has no token to open it.
    pub(super) async fn publish(&self, sandbox: &Sandbox, public: bool) -> Result<Vec<Preview>> {
        let (control, mut previews) = (self.client.control(), self.previews(sandbox).await?);
        let (control, known) = (&control, &previews);
        let set = |port| async move {
            let name = name(port);
            let path = ["sandboxes", sandbox.name(), "previews", &name];
            let (intent, path) = match of_port(known, port) {
                Some(preview) if preview.spec.public == public => return Ok(None),
                Some(_) => (Intent::Replace, &path[..]),
                None => (Intent::Act, &path[..3]),
            };
            let body =
                json!({"metadata": {"name": name}, "spec": {"port": port, "public": public}});
            control.write(intent, path, body).await?.json::<Preview>().map(Some)
        };
        let changed = try_join_all(sandbox.ports().into_iter().map(set)).await?;
        previews.splice(..0, changed.into_iter().flatten());
        Ok(previews)
    }
}
