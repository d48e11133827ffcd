//! A new installation in a vendor's account, and the steps that many tests take in it.

use std::env;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandyard_e2e::site;
use sandyard_providers::{
    Command, Connection, ErrorKind, Launch, Provider, Role, Size, Snapshot, Snapshots, Source,
    State, Tags, Vendor, Vm,
};
use sandyard_sim::{Simulator, SnapshotStatus};

use super::{eventually, unique, with_cleanup};

/// A small size that most vendors can give.
pub const SIZE: Size = Size { millicpus: Some(1000), memory_bytes: Some(2 << 30) };
pub const LEASE: Duration = Duration::from_secs(600);
pub const PORT: u16 = 7373;

pub struct Account {
    pub provider: Arc<dyn Provider>,
    pub connection: Connection,
    /// What its VMs are asked to be.
    pub size: Size,
    vendor: Vendor,
    image: Option<String>,
    /// Every name given out, since a create that failed may have landed.
    names: Mutex<Vec<String>>,
}

impl Account {
    pub fn new(
        spec: serde_json::Value,
        endpoint: Option<&str>,
        key: Option<&str>,
        image: Option<&str>,
    ) -> Result<Self> {
        let vendor: Vendor = serde_json::from_value(spec)?;
        let connection = Connection {
            installation: unique("contract"),
            endpoint: endpoint.map(Into::into),
            key: key.map(Into::into),
            budget: Arc::default(),
        };
        let provider = vendor.connect(connection.clone())?;
        Ok(Self {
            provider,
            connection,
            size: SIZE,
            vendor,
            image: image.map(Into::into),
            names: Mutex::default(),
        })
    }

    /// The same account, as another installation sees it.
    pub fn neighbour(&self) -> Result<Arc<dyn Provider>> {
        let connection =
            Connection { installation: unique("neighbour"), ..self.connection.clone() };
        Ok(self.vendor.connect(connection)?)
    }

    /// Runs a test, then deletes its VMs however it ended.
    pub async fn lend(&self, test: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<()> {
        with_cleanup(test(self), self.empty()).await
    }

    async fn empty(&self) -> Result<()> {
        let names = self.names.lock().unwrap().clone();
        let mut outcome = Ok(());
        // Where names are not unique, only a list knows every id.
        let listed = self.list().await.unwrap_or_default().into_iter().map(|vm| vm.id);
        let unique = self.provider.capabilities().unique_names;
        for id in names.into_iter().filter(|_| unique).chain(listed) {
            let deleted = self.provider.delete(&id).await;
            outcome = outcome.and(deleted.with_context(|| format!("cannot delete {id}")));
        }
        outcome?;
        eventually("an empty list", async || Ok(self.list().await?.is_empty().then_some(()))).await
    }

    pub fn launch(&self, role: Role) -> Launch {
        let name = unique("contract");
        self.names.lock().unwrap().push(name.clone());
        let tags = Tags {
            installation: self.connection.installation.clone(),
            namespace: "team-a".into(),
            name: "alice.dev".into(),
            role,
            number: 2,
            origin: None,
        };
        let source = Source::Image(self.image.clone());
        Launch {
            name,
            tags,
            source,
            region: None,
            network: Default::default(),
            size: self.size,
            ports: vec![PORT, PORT + 1],
            lease: LEASE,
            sleep: Default::default(),
        }
    }

    pub fn launch_of(&self, image: &str, role: Role) -> Launch {
        Launch { source: Source::Image(Some(image.into())), ..self.launch(role) }
    }

    pub fn fork_of(&self, golden: &Vm, snapshot: &Snapshot) -> Launch {
        let mut launch = self.launch(Role::Workspace);
        launch.source = Source::Fork { golden: golden.id.clone(), snapshot: snapshot.id.clone() };
        launch.tags.origin = Some(snapshot.id.clone());
        launch.size = Size::default();
        launch
    }

    pub async fn boot(&self, launch: &Launch) -> Result<Vm> {
        self.wait_for(&self.provider.create(launch).await?, State::Running).await
    }

    pub async fn workspace(&self) -> Result<Vm> {
        self.boot(&self.launch(Role::Workspace)).await
    }

    /// A stopped golden on which `script` has run.
    pub async fn golden(&self, script: &str) -> Result<(Vm, Snapshot)> {
        let golden = self.boot(&self.launch(Role::Golden)).await?;
        self.sh(&golden, script).await?;
        let golden = self.stop(&golden).await?;
        let snapshot = self.snapshot(&golden).await?;
        Ok((golden, snapshot))
    }

    pub async fn stop(&self, vm: &Vm) -> Result<Vm> {
        eventually("a stop to be taken", async || match self.provider.stop(vm).await {
            Err(error) if error.kind == ErrorKind::StateChanged => Ok(None),
            taken => Ok(Some(taken?)),
        })
        .await?;
        self.wait_for(vm, State::Stopped).await
    }

    pub async fn start(&self, vm: &Vm) -> Result<Vm> {
        self.wait_for(&self.provider.start(vm).await?, State::Running).await
    }

    pub async fn observe(&self, vm: &Vm) -> Result<Vm> {
        self.provider.observe(&vm.id).await?.with_context(|| format!("{} is gone", vm.id))
    }

    async fn wait_for(&self, vm: &Vm, state: State) -> Result<Vm> {
        let probe = async || Ok(Some(self.observe(vm).await?).filter(|vm| vm.state == state));
        eventually(&format!("{} to be {state:?}", vm.id), probe).await
    }

    pub fn snapshots(&self) -> &dyn Snapshots {
        self.provider.snapshots().expect("the provider has snapshots")
    }

    /// Waits for the snapshot of the boot that has just ended.
    pub async fn snapshot(&self, vm: &Vm) -> Result<Snapshot> {
        let vm = &Vm { boot: vm.boot.clone().or(Some("the caller's".into())), ..vm.clone() };
        let fresh = |it: &Snapshot| it.usable && vm.boot.as_ref() == Some(&it.boot);
        eventually("a snapshot", async || Ok(self.snapshots().current(vm).await?.filter(fresh)))
            .await
    }

    pub async fn list(&self) -> Result<Vec<Vm>> {
        site::list_all(&*self.provider).await
    }

    /// The output of a script that must succeed.
    pub async fn sh(&self, vm: &Vm, script: &str) -> Result<String> {
        site::sh(&*self.provider, vm, script).await
    }
}

pub fn command(program: &str, args: &[&str]) -> Command {
    let args = args.iter().map(|&arg| arg.to_owned()).collect();
    Command { program: program.to_owned(), args, as_root: false }
}

pub fn shell(script: &str) -> Command {
    command("/bin/sh", &["-c", script])
}

/// The values of `SANDYARD_LIVE_VENDOR_NAME` for each name. They are set all together or not at all.
pub fn live<const N: usize>(vendor: &str, names: [&str; N]) -> Result<Option<[String; N]>> {
    let names = names.map(|name| format!("SANDYARD_LIVE_{vendor}_{name}"));
    let unset: Vec<_> = names.iter().filter(|name| env::var(name).is_err()).collect();
    ensure!(unset.is_empty() || unset.len() == N, "{unset:?} must be set too");
    Ok(unset.is_empty().then(|| names.each_ref().map(|name| env::var(name).unwrap_or_default())))
}

/// Waits until nothing is left at a simulator, whoever's it is.
pub async fn emptied(sim: &Simulator) -> Result<()> {
    assert_eq!(sim.vms().await?, []);
    eventually("the snapshots to go", async || {
        let snapshots = sim.snapshots().await?;
        Ok(snapshots.iter().all(|it| it.status == SnapshotStatus::Deleted).then_some(()))
    })
    .await
}
