//! Routes, which are public previews. The agent's tokens guard them.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use reqwest::RequestBuilder;
use serde::Deserialize;
use serde_json::json;

use super::Runtime;
use super::client::Intent;
use super::wire::Sandbox;
use crate::Result;

type Routes = BTreeMap<u16, String>;

const PUBLIC: &str = "public";

#[derive(Deserialize)]
struct Preview {
    port: u16,
    url: String,
    visibility: String,
}

impl Preview {
    fn route(self) -> (u16, String) {
        (self.port, self.url.trim_end_matches('/').to_owned())
    }
}

impl Runtime {
    /// Only those that we made: someone may have shared other ports by hand.
    pub(super) async fn routes(&self, sandbox: &Sandbox) -> Result<Routes> {
        let is_ours =
            |it: &Preview| it.visibility == PUBLIC && sandbox.ports().any(|port| port == it.port);
        let previews = self.all("previews", ("sandboxId", &sandbox.id)).await?;
        Ok(previews.into_iter().filter(is_ours).map(Preview::route).collect())
    }

    /// Adds to `routes` those that the sandbox should have and lacks.
    pub(super) async fn publish(&self, sandbox: &Sandbox, mut routes: Routes) -> Result<Routes> {
        let missing: Vec<_> = sandbox.ports().filter(|port| !routes.contains_key(port)).collect();
        let opened = missing.into_iter().map(|port| self.open_preview(&sandbox.id, port));
        routes.extend(try_join_all(opened).await?);
        Ok(routes)
    }

    async fn open_preview(&self, id: &str, port: u16) -> Result<(u16, String)> {
        let fill = |it: RequestBuilder| it.json(&json!({"port": port, "visibility": PUBLIC}));
        let answer = self.client.send(Intent::Update, &["sandboxes", id, "previews"], fill).await?;
        answer.json().map(Preview::route)
    }
}
