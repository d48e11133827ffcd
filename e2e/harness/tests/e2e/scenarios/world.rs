//! What a scenario runs in: a namespace, a vendor account and a git repository of its own, on a
//! control plane and an operator that most scenarios share.

use std::ops::Deref;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use sandyard_api::{Environment, GoldenImage, Workspace};
use sandyard_e2e::cluster::{Cluster, Storage};
use sandyard_e2e::docker::Engine;
use sandyard_e2e::operator::Operator;
use sandyard_e2e::site::Site;
use sandyard_e2e::tenant::Tenant;
use sandyard_e2e::{eventually, with_cleanup};
use sandyard_git_server::GitServer;
use sandyard_sim::{Op, VmView};
use tokio::sync::Mutex;

const OPERATOR_ARGS: [&str; 4] = ["--inventory-interval", "1s", "--snapshot-timeout", "20s"];

pub struct Stack {
    operator: Mutex<Option<Operator>>,
    pub cluster: Cluster,
}

impl Stack {
    async fn start() -> Result<Arc<Self>> {
        let cluster = Cluster::start(Storage::Scratch).await?;
        let stack = Self { operator: Mutex::default(), cluster };
        stack.start_operator().await?;
        Ok(Arc::new(stack))
    }

    /// It lasts for as long as any scenario holds it.
    async fn shared() -> Result<Arc<Self>> {
        static SHARED: Mutex<Weak<Stack>> = Mutex::const_new(Weak::new());
        let mut shared = SHARED.lock().await;
        if let Some(stack) = shared.upgrade() {
            return Ok(stack);
        }
        let stack = Self::start().await?;
        *shared = Arc::downgrade(&stack);
        Ok(stack)
    }

    pub async fn kill_operator(&self) {
        self.operator.lock().await.take();
    }

    pub async fn start_operator(&self) -> Result<()> {
        let mut operator = self.operator.lock().await;
        if operator.is_none() {
            *operator = Some(Operator::start(&self.cluster, &OPERATOR_ARGS).await?);
        }
        Ok(())
    }

    pub async fn operator_log(&self) -> String {
        self.operator.lock().await.as_ref().map(Operator::log).unwrap_or_default()
    }

    pub async fn metrics(&self) -> Result<String> {
        self.operator.lock().await.as_ref().context("no operator runs")?.get("/metrics").await
    }
}

pub struct Setting {
    vendor: &'static str,
    user: Option<&'static str>,
    sim_args: &'static [&'static str],
    alone: bool,
}

impl Setting {
    /// `vendor` is its field in a Provider.
    pub fn at(vendor: &'static str) -> Self {
        Self { vendor, user: None, sim_args: &[], alone: false }
    }

    pub fn boxcompute() -> Self {
        Self::at("boxcompute")
    }

    pub fn vercel() -> Self {
        Self::at("vercel")
    }

    /// The simulator without guests.
    pub fn light() -> Self {
        Self::light_at("vercel")
    }

    pub fn light_at(vendor: &'static str) -> Self {
        Self { sim_args: &["--light"], ..Self::at(vendor) }
    }

    pub fn docker() -> Self {
        Self::at("docker")
    }

    pub fn docker_without_root() -> Self {
        Self { user: Some("dev"), ..Self::docker() }
    }

    /// On the simulator, with a control plane and an operator of its own.
    pub fn alone() -> Self {
        Self { alone: true, ..Self::vercel() }
    }

    pub async fn run(self, scenario: impl AsyncFnOnce(&World) -> Result<()>) -> Result<()> {
        let stack = if self.alone { Stack::start().await? } else { Stack::shared().await? };
        let git = GitServer::start(None)?;
        git.commit("main", &[("README", "main\n"), (".gitignore", "deps\n*.log\n")])?;
        git.commit("feature", &[("README", "feature\n")])?;
        let site = match self.vendor {
            "docker" => {
                Site::docker(
                    Engine::find().await.context("no Docker engine answers; use e2e/test")?,
                    &git,
                    self.user,
                )
                .await?
            }
            vendor => Site::simulated(vendor, &git, self.sim_args).await?,
        };
        let world = World {
            tenant: stack.cluster.tenant(&site.name).await?,
            stack: stack.clone(),
            site,
            git,
        };
        world.site.register(&world).await?;
        let outcome = with_cleanup(scenario(&world), world.clear()).await;
        if outcome.is_err() {
            let log = stack.operator_log().await;
            let about_it: Vec<_> =
                log.lines().filter(|line| line.contains(&world.site.name)).collect();
            eprintln!("{}", about_it[about_it.len().saturating_sub(20)..].join("\n"));
        }
        outcome
    }
}

pub struct World {
    pub stack: Arc<Stack>,
    pub site: Site,
    pub git: GitServer,
    tenant: Tenant,
}

impl Deref for World {
    type Target = Tenant;

    fn deref(&self) -> &Tenant {
        &self.tenant
    }
}

impl World {
    pub fn provider(&self) -> &str {
        &self.site.name
    }

    /// As YAML, for a spec.
    pub fn repository(&self) -> String {
        format!("repository: {{url: {:?}}}", self.site.repository)
    }

    /// The Environment `dev`. `more` is further lines of its spec.
    pub async fn image_environment(&self, more: &str) -> Result<()> {
        self.environment(&format!("source: {{image: dev}}\n{more}")).await
    }

    /// The Environment `dev`, forking the GoldenImage `web`.
    pub async fn golden_environment(&self, more: &str) -> Result<()> {
        self.environment(&format!("source: {{goldenImageRef: {{name: web}}}}\n{more}")).await
    }

    pub async fn environment(&self, spec: &str) -> Result<()> {
        self.put::<Environment>(
            "dev",
            &format!("providerRef: {{name: {}}}\n{spec}", self.provider()),
        )
        .await
    }

    /// The GoldenImage `web`, with one step. `build` is further fields of the build, `more` of the spec.
    pub async fn golden(&self, step: &str, build: &str, more: &str) -> Result<()> {
        let build = format!("{{image: dev, steps: [{{name: build, run: {step:?}}}], {build}}}");
        self.put::<GoldenImage>(
            "web",
            &format!(
                "providerRef: {{name: {}}}\nsource: {{build: {build}}}\n{more}",
                self.provider()
            ),
        )
        .await
    }

    /// A Workspace of the Environment `dev`, kept running unless `more` says otherwise.
    pub async fn workspace(&self, name: &str, more: &str) -> Result<()> {
        let power = if more.contains("power:") { "" } else { "power: Running" };
        self.put::<Workspace>(name, &format!("environmentRef: {{name: dev}}\n{power}\n{more}"))
            .await
    }

    /// Applies a Workspace, waits until it is Ready, and returns its VM's id.
    pub async fn ready_workspace(&self, name: &str, more: &str) -> Result<String> {
        self.workspace(name, more).await?;
        self.vm_of(name).await
    }

    /// Once it is Ready.
    pub async fn vm_of(&self, workspace: &str) -> Result<String> {
        self.ready::<Workspace>(workspace).await?.vm_id.context("it is Ready without a VM")
    }

    /// Runs a script in `/workspace`, once the Workspace is Ready.
    pub async fn sh(&self, workspace: &str, script: &str) -> Result<String> {
        self.site.sh(&self.vm_of(workspace).await?, &format!("cd /workspace && {script}")).await
    }

    pub async fn power(
        &self,
        workspace: &str,
        power: &str,
    ) -> Result<sandyard_api::workspace::WorkspaceStatus> {
        self.edit::<Workspace>(workspace, serde_json::json!({"power": power})).await?;
        self.ready::<Workspace>(workspace).await
    }

    /// The simulator's own view of a VM.
    pub async fn view(&self, id: &str) -> Result<VmView> {
        self.site
            .sim()
            .vms()
            .await?
            .into_iter()
            .find(|vm| vm.name == id)
            .with_context(|| format!("there is no VM {id}"))
    }

    /// The calls to the simulator since they were last cleared, lists aside.
    pub async fn calls(&self) -> Result<Vec<Op>> {
        Ok(self
            .site
            .sim()
            .calls()
            .await?
            .into_iter()
            .map(|call| call.op)
            .filter(|op| *op != Op::List)
            .collect())
    }

    /// Waits until the operator has had time to act on a whole fresh list of the simulator's VMs.
    pub async fn let_it_look(&self) -> Result<()> {
        let lists = async || {
            anyhow::Ok(
                self.site.sim().calls().await?.iter().filter(|call| call.op == Op::List).count(),
            )
        };
        let before = lists().await?;
        eventually("three more lists", async || Ok((lists().await? >= before + 3).then_some(())))
            .await
    }

    /// Removes the scenario's objects, without the operator's help, and then its VMs.
    async fn clear(&self) -> Result<()> {
        for provider in self.list::<sandyard_api::Provider>().await? {
            if let Some(name) =
                provider.metadata.name.filter(|name| name.starts_with(self.provider()))
            {
                self.forget::<sandyard_api::Provider>(&name).await?;
            }
        }
        self.forget_all::<Workspace>().await?;
        self.forget_all::<Environment>().await?;
        self.forget_all::<GoldenImage>().await?;
        self.site.clear().await
    }

    pub async fn forget_all<K: sandyard_e2e::tenant::Object>(&self) -> Result<()> {
        for object in self.list::<K>().await? {
            self.forget::<K>(object.meta().name.as_deref().unwrap_or_default()).await?;
        }
        Ok(())
    }

    /// Makes an object vanish, finalizer and all. With the operator down, it is as if the cluster were lost.
    pub async fn forget<K: sandyard_e2e::tenant::Object>(&self, name: &str) -> Result<()> {
        // Either call fails if the operator has let the object go first.
        self.begin_deleting::<K>(name).await.ok();
        self.patch::<K>(name, serde_json::json!({"metadata": {"finalizers": null}})).await.ok();
        self.gone::<K>(name).await
    }
}

/// The Ready condition's message.
pub fn message(summary: &sandyard_api::conditions::Summary) -> String {
    summary.verdict().map(|verdict| verdict.message).unwrap_or_default()
}
