//! The manual's manifests, moved into a scenario's world and handled as a GitOps tool would.

use anyhow::{Context, Result};
use sandyard_api::conditions::{READY, Summary};
use sandyard_e2e::process::output;
use sandyard_e2e::programs::provide;
use sandyard_e2e::{eventually, source_path};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::scenarios::world::World;

const SERVER_SIDE: [&str; 2] = ["--server-side", "--field-manager=gitops"];

pub async fn kustomize(folder: &str) -> Result<Vec<Value>> {
    let mut kubectl = Command::new(provide("kubectl").await?);
    let yaml = output(kubectl.arg("kustomize").arg(source_path(folder))).await?;
    Ok(serde_saphyr::from_multiple(&yaml)?)
}

pub struct Manifests<'a> {
    world: &'a World,
    documents: Vec<Value>,
}

impl<'a> Manifests<'a> {
    /// Everything goes into the world's namespace and account, and the Secrets that it names are made.
    pub async fn new(world: &'a World, mut documents: Vec<Value>) -> Result<Self> {
        let ours = world.site.provider();
        for document in &mut documents {
            if document["kind"] == "Provider" {
                let name = document["metadata"]["name"].as_str().context("it has no name")?;
                let name = json!(format!("{}-{name}", world.provider()));
                let spec = document["spec"].as_object_mut().context("it has no spec")?;
                spec.retain(|field, _| !sandyard_api::provider::VENDORS.contains(&&**field));
                for field in ["vercel", "endpoint", "credentialsSecretRef"] {
                    spec.insert(field.to_owned(), ours["spec"][field].clone());
                }
                document["spec"]["installationId"] = name.clone();
                document["metadata"]["name"] = name;
                continue;
            }
            document["metadata"]["namespace"] = json!(world.namespace);
            if let Some(name) = document.pointer_mut("/spec/providerRef/name") {
                *name = json!(world.provider());
            }
            for name in secrets_in(document) {
                world.put_secret(name, &[("token", "not-a-real-token")]).await?;
            }
        }
        Ok(Self { world, documents })
    }

    /// Applies them, and waits until the operator has nothing left to do.
    pub async fn converge(&self) -> Result<()> {
        self.apply().await?;
        let mut unready = None;
        let all_ready = eventually("everything to be Ready", async || {
            unready = self.stored().await?.into_iter().find(|object| {
                let summary = serde_json::from_value::<Summary>(object["status"].clone());
                summary.is_ok_and(|summary| !summary.is_true(READY))
            });
            Ok(unready.is_none().then_some(()))
        });
        all_ready.await.with_context(|| format!("not Ready: {:#}", json!(unready)))
    }

    pub async fn assert_no_drift(&self) -> Result<()> {
        let before = self.stored().await?;
        for (stored, document) in before.iter().zip(&self.documents) {
            assert_eq!(stored["spec"], document["spec"]);
        }

        // kubectl reads an object twice, and a count in its status may move in between.
        let diff = [&["diff"], &SERVER_SIDE[..], &["-f", "-"]].concat();
        let (cluster, mut shown) = (&self.world.stack.cluster, String::new());
        let no_diff = eventually("an empty diff", async || {
            let output = cluster.run(cluster.kubectl_path(), &diff, self.text().as_bytes()).await?;
            shown = String::from_utf8([output.stdout, output.stderr].concat())?;
            Ok(output.status.success().then_some(()))
        });
        no_diff.await.with_context(|| shown.clone())?;

        self.apply().await?;
        let after = self.stored().await?;
        assert_eq!([before.len(), after.len()], [self.documents.len(); 2]);
        for (before, after) in before.into_iter().zip(after) {
            assert_eq!(without_status(before), without_status(after));
        }
        Ok(())
    }

    pub async fn delete(&self) -> Result<()> {
        self.kubectl(&["delete", "--timeout=3m"]).await.map(drop)
    }

    async fn apply(&self) -> Result<()> {
        self.kubectl(&[&["apply"], &SERVER_SIDE[..]].concat()).await.map(drop)
    }

    async fn stored(&self) -> Result<Vec<Value>> {
        let json = self.kubectl(&["get", "--show-managed-fields", "--output=json"]).await?;
        let found: Value = serde_json::from_str(&json)?;
        Ok(found["items"].as_array().cloned().unwrap_or_else(|| vec![found]))
    }

    async fn kubectl(&self, args: &[&str]) -> Result<String> {
        self.world.stack.cluster.kubectl(&[args, &["-f", "-"]].concat(), &self.text()).await
    }

    fn text(&self) -> String {
        self.documents.iter().map(Value::to_string).collect()
    }
}

/// Also without the traces that a write of status leaves in the metadata.
fn without_status(mut object: Value) -> Value {
    object["status"].take();
    object["metadata"]["resourceVersion"].take();
    if let Some(managers) = object["metadata"]["managedFields"].as_array_mut() {
        managers.retain(|manager| manager["subresource"] != "status");
    }
    object
}

fn secrets_in(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().flat_map(secrets_in).collect(),
        Value::Object(fields) => {
            let named = value["secretRef"]["name"].as_str();
            fields.values().flat_map(secrets_in).chain(named).collect()
        }
        _ => Vec::new(),
    }
}
