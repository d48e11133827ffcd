//! A user's machine: a folder with a kubeconfig, a cache and the plugin.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use sandyard_e2e::programs::built;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use crate::scenarios::world::World;

pub const DEADLINE: Duration = Duration::from_mins(3);

pub struct Laptop {
    dir: TempDir,
    kubectl: PathBuf,
}

impl Laptop {
    /// The administrator's, with the scenario's namespace in its context.
    pub fn new(world: &World) -> Result<Self> {
        // The name has what a ProxyCommand must quote.
        let dir = TempDir::with_prefix("sandyard laptop 100% 'é' ")?;
        let laptop = Self { dir, kubectl: world.stack.cluster.kubectl_path().to_owned() };
        fs::create_dir(laptop.path("bin"))?;
        for name in ["bin/kubectl-sandyard", "bin/kubectl_complete-sandyard"] {
            symlink(built("kubectl-sandyard")?, laptop.path(name))?;
        }
        fs::copy(world.stack.cluster.kubeconfig(), laptop.path("kubeconfig"))?;
        edit(&laptop.path("kubeconfig"), |config| {
            config["contexts"][0]["context"]["namespace"] = json!(world.namespace);
        })?;
        Ok(laptop)
    }

    /// That of a user who is in the group `devs`.
    pub fn of(world: &World, user: &str) -> Result<Self> {
        let laptop = Self::new(world)?;
        edit(&laptop.path("kubeconfig"), |config| {
            config["users"][0]["user"]["as"] = json!(user);
            config["users"][0]["user"]["as-groups"] = json!(["devs"]);
        })?;
        Ok(laptop)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn variables(&self) -> [(&str, String); 4] {
        let path = |name| self.path(name).display().to_string();
        let kubectl = self.kubectl.parent().unwrap_or(Path::new("/")).display();
        let usual = std::env::var("PATH").unwrap_or_default();
        [
            ("KUBECONFIG", path("kubeconfig")),
            ("KUBECACHEDIR", path("cache")),
            ("PATH", format!("{}:{kubectl}:{usual}", path("bin"))),
            ("NO_PROXY", "127.0.0.1".to_owned()),
        ]
    }

    /// A shell script, in which `$S` is `kubectl sandyard`.
    pub fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).envs(self.variables()).env("S", "kubectl sandyard");
        command.current_dir(&self.dir).stdin(Stdio::null()).kill_on_drop(true);
        command
    }

    pub async fn run(&self, script: &str) -> Result<Output> {
        Ok(timeout(DEADLINE, self.command(script).output()).await.context(script.to_owned())??)
    }

    /// What a script that succeeds prints, without the last line break.
    pub async fn sh(&self, script: &str) -> Result<String> {
        let Output { status, stdout, stderr } = self.run(script).await?;
        ensure!(status.success(), "{script}: {status}: {}", String::from_utf8_lossy(&stderr));
        Ok(String::from_utf8(stdout)?.trim_end().to_owned())
    }

    pub async fn json(&self, script: &str) -> Result<Value> {
        Ok(serde_json::from_str(&self.sh(script).await?)?)
    }

    /// The script must fail, with these words in its last line.
    pub async fn refused(&self, script: &str, words: &str) -> Result<()> {
        let Output { status, stderr, .. } = self.run(script).await?;
        let stderr = String::from_utf8(stderr)?;
        let last = stderr.lines().last().unwrap_or_default();
        ensure!(
            status.code() == Some(1) && last.starts_with("error: ") && last.contains(words),
            "{script}: {status}: {stderr}"
        );
        Ok(())
    }

    pub fn start(&self, command: &str) -> Result<Running> {
        let mut child = self.command(&format!("exec {command}")).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(child.stdout.take().context("stdout is piped")?).lines();
        Ok(Running { child, lines })
    }

    pub fn cached_grants(&self) -> Result<Vec<PathBuf>> {
        fs::read_dir(self.path("cache/sandyard/grants"))?.map(|entry| Ok(entry?.path())).collect()
    }

    /// Makes every cached grant lead somewhere else, as happens when a VM's address changes.
    pub fn misdirect(&self, url: &str) -> Result<()> {
        let redirect = |file: &PathBuf| edit(file, |pass| pass["grant"]["url"] = json!(url));
        self.cached_grants()?.iter().try_for_each(redirect)
    }
}

fn edit(file: &Path, change: impl FnOnce(&mut Value)) -> Result<()> {
    let mut value = serde_json::from_slice(&fs::read(file)?)?;
    change(&mut value);
    Ok(fs::write(file, value.to_string())?)
}

pub struct Running {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Running {
    pub async fn line(&mut self) -> Result<String> {
        timeout(DEADLINE, self.lines.next_line()).await??.context("the command has ended")
    }

    /// Presses Ctrl-C, and gives the exit code.
    pub async fn interrupt(mut self) -> Result<Option<i32>> {
        let pid = self.child.id().and_then(|id| rustix::process::Pid::from_raw(id as i32));
        rustix::process::kill_process(pid.context("it has ended")?, rustix::process::Signal::INT)?;
        Ok(timeout(DEADLINE, self.child.wait()).await??.code())
    }
}
