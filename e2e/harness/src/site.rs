//! A new installation in a vendor's account, with a way in behind the operator's back.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use sandyard_git_server::GitServer;
use sandyard_providers::{Command, Connection, Provider, State, Vendor, Vm};
use sandyard_sim::{Simulator, SnapshotStatus};
use serde_json::{Value, json};

use crate::cluster::OPERATOR_NAMESPACE;
use crate::docker::{Engine, ImageOptions};
use crate::programs::simulator;
use crate::tenant::Tenant;
use crate::{eventually, unique};

/// By their fields in a Provider. Each has a simulator.
pub const HOSTED_VENDORS: [&str; 5] = ["vercel", "e2b", "blaxel", "runtime", "boxcompute"];

/// Saved as `echo` would save it.
pub const KEY: &str = "simulator-key\n";

/// Guests on Docker get the repository in their image, so that they need no network.
const BAKED_REPOSITORY: &str = "/srv/app.git";

pub struct Site {
    /// Of the installation, and of its Provider and that one's Secret.
    pub name: String,
    /// The URL at which guests find the repository.
    pub repository: String,
    pub vendor: Arc<dyn Provider>,
    spec: Value,
    backend: Backend,
}

enum Backend {
    Simulator(Simulator),
    Docker(Engine),
}

impl Site {
    /// `vendor` is its field in a Provider, and `args` are for its simulator.
    pub async fn simulated(vendor: &str, git: &GitServer, args: &[&str]) -> Result<Self> {
        let sim = simulator(vendor, args)?;
        sim.switch(|switches| switches.host_ports.push(git.port())).await?;
        let name = unique(vendor);
        // This one has no image but its own.
        let image = if vendor == "boxcompute" { "default" } else { "base" };
        let rest = json!({"endpoint": sim.url(), "credentialsSecretRef": {"name": name, "key": "token"}, "images": {"dev": image}});
        Self::new(name, account_at(vendor), rest, git.url(), Backend::Simulator(sim))
    }

    /// Guests see the repository as it is now. They run as `user`, or else as root.
    pub async fn docker(engine: Engine, git: &GitServer, user: Option<&str>) -> Result<Self> {
        let name = unique("docker");
        engine
            .import_image(&name, ImageOptions { user, extra: &[(BAKED_REPOSITORY, &git.path())] })
            .await?;
        let rest = json!({"endpoint": engine.endpoint(), "images": {"dev": name, "default": name}});
        let vendor = json!({"docker": {"pullPolicy": "Never"}});
        Self::new(name, vendor, rest, format!("file://{BAKED_REPOSITORY}"), Backend::Docker(engine))
    }

    fn new(
        name: String,
        vendor: Value,
        rest: Value,
        repository: String,
        backend: Backend,
    ) -> Result<Self> {
        let endpoint = rest["endpoint"].as_str().map(Into::into);
        let connection = Connection {
            installation: name.clone(),
            endpoint,
            key: Some(KEY.trim().into()),
            budget: Arc::default(),
        };
        let parts =
            [vendor.clone(), rest, json!({"installationId": name, "namespaceSelector": {}})];
        let spec = parts
            .iter()
            .filter_map(Value::as_object)
            .flatten()
            .map(|(key, value)| (key.clone(), value.clone()))
            .collect();
        Ok(Self {
            vendor: serde_json::from_value::<Vendor>(vendor)?.connect(connection)?,
            name,
            repository,
            spec,
            backend,
        })
    }

    /// A Provider for this account, in which the image `dev` exists.
    pub fn provider(&self) -> Value {
        json!({"apiVersion": "sandyard.dev/v1alpha1", "kind": "Provider", "metadata": {"name": self.name}, "spec": self.spec})
    }

    /// The Provider's Secret, if it needs one.
    pub fn secret(&self, key: &str) -> Option<Value> {
        let metadata = json!({"name": self.name, "namespace": OPERATOR_NAMESPACE});
        let secret = json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": {"token": key}});
        matches!(self.backend, Backend::Simulator(_)).then_some(secret)
    }

    /// Applies the Provider and its Secret.
    pub async fn register(&self, tenant: &Tenant) -> Result<()> {
        for document in self.secret(KEY).into_iter().chain([self.provider()]) {
            tenant.apply_value(document).await?;
        }
        Ok(())
    }

    pub fn sim(&self) -> &Simulator {
        let Backend::Simulator(sim) = &self.backend else {
            panic!("{} is not simulated", self.name)
        };
        sim
    }

    pub fn engine(&self) -> &Engine {
        let Backend::Docker(engine) = &self.backend else { panic!("{} is not Docker", self.name) };
        engine
    }

    pub async fn vm(&self, id: &str) -> Result<Vm> {
        self.vendor.observe(id).await?.with_context(|| format!("there is no VM {id}"))
    }

    pub async fn vm_in_state(&self, id: &str, state: State) -> Result<Vm> {
        eventually(&format!("{id} to be {state:?}"), async || {
            Ok(Some(self.vm(id).await?).filter(|vm| vm.state == state))
        })
        .await
    }

    pub async fn vms(&self) -> Result<Vec<Vm>> {
        list_all(&*self.vendor).await
    }

    /// Runs a script through the vendor's own channel, and returns its output. Failing is an error.
    pub async fn sh(&self, id: &str, script: &str) -> Result<String> {
        sh(&*self.vendor, &self.vm(id).await?, script).await
    }

    /// Waits until the installation has no VM and no live snapshot.
    pub async fn emptied(&self) -> Result<()> {
        eventually("the account to be empty", async || {
            let snapshots = match &self.backend {
                Backend::Simulator(sim) => {
                    sim.snapshots().await?.iter().any(|it| it.status == SnapshotStatus::Created)
                }
                Backend::Docker(engine) => !engine.snapshots(&self.name).await?.is_empty(),
            };
            Ok((!snapshots && self.vms().await?.is_empty()).then_some(()))
        })
        .await
    }

    /// Removes whatever is left at a Docker engine. A simulator takes everything with it.
    pub async fn clear(&self) -> Result<()> {
        if let Backend::Docker(engine) = &self.backend {
            engine.remove_installation(&self.name).await?;
            engine.remove_image(&self.name).await?;
        }
        Ok(())
    }
}

/// The part of a Provider's spec that names a simulated account.
pub fn account_at(vendor: &str) -> Value {
    json!({vendor: match vendor {
        "vercel" => json!({"teamId": "team_1", "projectId": "prj_1", "region": "sfo1"}),
        "blaxel" => json!({"workspace": "acme"}),
        _ => json!({}),
    }})
}

pub async fn list_all(vendor: &dyn Provider) -> Result<Vec<Vm>> {
    let mut page = vendor.list(None).await?;
    let mut vms = page.vms;
    while let Some(cursor) = page.next {
        page = vendor.list(Some(&cursor)).await?;
        vms.extend(page.vms);
    }
    Ok(vms)
}

pub async fn sh(vendor: &dyn Provider, vm: &Vm, script: &str) -> Result<String> {
    let command = Command {
        program: "/bin/sh".into(),
        args: vec!["-c".into(), script.into()],
        as_root: false,
    };
    let output = vendor.run(vm, &command).await?;
    ensure!(output.exit_code == 0, "`{script}` failed: {output:?}");
    Ok(output.text.trim_end().to_owned())
}
