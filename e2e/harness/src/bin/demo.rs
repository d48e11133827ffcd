//! The main job from end to end, on a private control plane and with no account anywhere.

use std::fmt::Display;
use std::pin::pin;
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, bail, ensure};
use clap::Parser;
use sandyard_api::golden::GoldenPhase;
use sandyard_api::{Environment, GoldenImage, Health, Provider, Reason, Workspace};
use sandyard_e2e::cluster::{Cluster, Storage};
use sandyard_e2e::docker::Engine;
use sandyard_e2e::operator::Operator;
use sandyard_e2e::site::Site;
use sandyard_e2e::tenant::Tenant;
use sandyard_e2e::{install_tls, interruption, programs, with_cleanup};
use sandyard_git_server::GitServer;
use serde_json::json;

/// Builds a golden, forks it twice, stops and resumes a fork, and retires the provider.
#[derive(Parser)]
#[command(name = "e2e/demo")]
struct Options {
    /// Leave everything up afterwards, until Ctrl-C.
    #[arg(long)]
    keep: bool,
    /// Use the Vercel simulator even if a Docker engine answers.
    #[arg(long)]
    simulator: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    install_tls();
    let result = run(Options::parse()).await;
    if let Err(error) = &result {
        eprintln!("error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

async fn run(options: Options) -> Result<()> {
    let mut interrupted = pin!(interruption()?);
    let narrator = Narrator(Instant::now());
    let git = repository()?;
    let site = match if options.simulator { None } else { Engine::find().await } {
        Some(engine) => {
            narrator.step(format!("Using the Docker engine at {}", engine.endpoint()));
            Site::docker(engine, &git, None).await?
        }
        None => {
            narrator.step("Using the Vercel simulator");
            Site::simulated("vercel", &git, &["--stop-delay", "1s"]).await?
        }
    };
    let show = async {
        narrator.step("Starting etcd, kube-apiserver and the operator");
        let cluster = Cluster::start(Storage::Scratch).await?;
        let _operator = Operator::start(&cluster, &[]).await?;
        let demo = Demo {
            narrator: &narrator,
            tenant: cluster.tenant("default").await?,
            cluster: &cluster,
            site: &site,
        };
        demo.build_and_fork().await?;
        demo.stop_and_resume().await?;
        demo.retire().await?;
        if options.keep { demo.stay_up().await } else { Ok(()) }
    };
    // The operator is dropped with the show, and so cannot make anything while we clear up.
    let until_interrupted = async {
        tokio::select! {
            shown = show => shown,
            () = &mut interrupted => if options.keep { Ok(()) } else { bail!("interrupted") },
        }
    };
    with_cleanup(until_interrupted, site.clear()).await?;
    narrator.step("Done, and everything is cleaned up");
    Ok(())
}

fn repository() -> Result<GitServer> {
    let git = GitServer::start(None).context("the demo needs git")?;
    let build = "mkdir -p dist\nsed 's/WHEN/once, in the golden/' page.txt > dist/page.txt\n";
    git.commit(
        "main",
        &[("page.txt", "Built WHEN.\n"), ("build.sh", build), (".gitignore", "dist\n")],
    )?;
    git.commit("feature", &[("feature.txt", "Work in progress.\n")])?;
    Ok(git)
}

struct Narrator(Instant);

impl Narrator {
    fn step(&self, text: impl Display) {
        println!("[{:5.1}s] {text}", self.0.elapsed().as_secs_f64());
    }

    fn detail(&self, text: &str) {
        text.lines().for_each(|line| println!("{}", format!("         {line}").trim_end()));
    }
}

struct Demo<'a> {
    narrator: &'a Narrator,
    cluster: &'a Cluster,
    tenant: Tenant,
    site: &'a Site,
}

impl Demo<'_> {
    async fn build_and_fork(&self) -> Result<()> {
        self.narrator.step("Applying a Provider, a GoldenImage, an Environment and two Workspaces");
        let (tenant, provider, url) = (&self.tenant, &self.site.name, &self.site.repository);
        self.site.register(tenant).await?;
        let provider = format!("providerRef: {{name: {provider}}}");
        let repository = format!("repository: {{url: {url:?}, ref: main}}");
        let build =
            format!("{{image: dev, {repository}, steps: [{{name: build, run: sh build.sh}}]}}");
        let checks = "checks: [{name: built, run: test -s dist/page.txt}]";
        tenant
            .put::<GoldenImage>(
                "web",
                &format!("{{{provider}, source: {{build: {build}}}, {checks}}}"),
            )
            .await?;
        tenant
            .put::<Environment>(
                "web",
                &format!("{{{provider}, {repository}, source: {{goldenImageRef: {{name: web}}}}}}"),
            )
            .await?;
        tenant.put::<Workspace>("alice", "{environmentRef: {name: web}, power: Running}").await?;
        tenant
            .put::<Workspace>("bob", "{environmentRef: {name: web}, power: Running, ref: feature}")
            .await?;

        let mut told = None;
        loop {
            let status = tenant
                .until::<GoldenImage>("web", "further", |status| status.summary.verdict() != told)
                .await?;
            told = status.summary.verdict();
            let verdict = told.as_ref().context("the golden has no condition")?;
            ensure!(verdict.reason.health() != Health::Stalled, "{}", verdict.message);
            self.narrator.step(format!("golden/web: {}", verdict.message));
            if status.phase == Some(GoldenPhase::Ready) {
                break;
            }
        }
        tenant.ready::<Workspace>("alice").await?;
        tenant.ready::<Workspace>("bob").await?;
        self.narrator.step("Both forks are Ready");
        tenant
            .until::<Environment>("web", "counted", |status| {
                status.workspaces.is_some_and(|all| all.running == 2)
            })
            .await?;
        self.show("sandyard").await?;

        self.narrator
            .step("Each has the golden's files and its own branch, and not the other's work");
        self.expect(
            "alice",
            "cat dist/page.txt; git branch --show-current",
            "Built once, in the golden.\nmain",
        )
        .await?;
        self.expect("alice", "echo unpushed work > notes.txt", "").await?;
        self.expect(
            "bob",
            "cat dist/page.txt; git branch --show-current",
            "Built once, in the golden.\nfeature",
        )
        .await?;
        self.expect("bob", "test -e notes.txt || echo no notes.txt here", "no notes.txt here").await
    }

    async fn stop_and_resume(&self) -> Result<()> {
        for (power, reason) in [("Stopped", Reason::Stopped), ("Running", Reason::Running)] {
            self.narrator.step(format!("Setting alice to power: {power}"));
            self.tenant.edit::<Workspace>("alice", json!({"power": power})).await?;
            self.tenant.reason::<Workspace>("alice", reason).await?;
            self.show("workspaces").await?;
        }
        self.expect("alice", "cat notes.txt", "unpushed work").await
    }

    async fn retire(&self) -> Result<()> {
        self.narrator.step("Retiring the Provider");
        self.tenant.edit::<Provider>(&self.site.name, json!({"state": "Retired"})).await?;
        self.tenant.reason::<Provider>(&self.site.name, Reason::Retired).await?;
        self.tenant.reason::<Workspace>("bob", Reason::ProviderRemoved).await?;
        self.show("sandyard").await?;

        self.narrator.step("Bringing it back: nothing was destroyed");
        self.tenant.edit::<Provider>(&self.site.name, json!({"state": "Active"})).await?;
        self.tenant.ready::<Workspace>("alice").await?;
        self.tenant.ready::<Workspace>("bob").await?;
        self.expect("alice", "cat notes.txt", "unpushed work").await
    }

    async fn stay_up(&self) -> Result<()> {
        self.narrator.step("Staying up until Ctrl-C. In another terminal:");
        let operator = programs::built("sandyard")?;
        let [kubectl, ours] =
            [self.cluster.kubectl_path(), &operator].map(|program| program.with_file_name(""));
        self.narrator.detail(&format!(
            "export KUBECONFIG={}\nexport PATH={}:{}:$PATH\nkubectl get sandyard",
            self.cluster.kubeconfig().display(),
            ours.display(),
            kubectl.display(),
        ));
        std::future::pending().await
    }

    async fn show(&self, resource: &str) -> Result<()> {
        self.narrator.detail(&format!(
            "$ kubectl get {resource}\n{}",
            self.cluster.kubectl(&["get", resource], "").await?
        ));
        Ok(())
    }

    async fn expect(&self, workspace: &str, script: &str, expected: &str) -> Result<()> {
        let vm = self.tenant.ready::<Workspace>(workspace).await?.vm_id.context("it has no VM")?;
        let output = self.site.sh(&vm, &format!("cd /workspace; {script}")).await?;
        self.narrator.detail(&format!("{workspace}$ {script}\n{output}"));
        ensure!(output == expected, "expected {expected:?}");
        Ok(())
    }
}
