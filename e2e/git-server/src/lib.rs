//! A real git repository over HTTP on loopback, for tests.

mod http;

use std::io::{Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, thread};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;
use tokio::sync::oneshot;

const NAME: &str = "repo.git";

/// Serves one bare repository, whose default branch is `main`, until it is dropped. It has a
/// thread of its own, so it works with or without an async runtime.
pub struct GitServer {
    root: TempDir,
    port: u16,
    _stop_on_drop: oneshot::Sender<()>,
}

impl GitServer {
    /// With a user name and a password, the repository is private.
    pub fn start(credentials: Option<(&str, &str)>) -> Result<Self> {
        let root = TempDir::with_prefix("sandyard-git-")?;
        run(git(root.path()).args(["init", "--bare", "--initial-branch=main", NAME]), "")?;

        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
        listener.set_nonblocking(true)?;
        let port = listener.local_addr()?.port();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let listener = {
            let _inside = runtime.enter();
            tokio::net::TcpListener::from_std(listener)?
        };
        let router = http::router(root.path(), credentials);
        runtime.spawn(axum::serve(listener, router).into_future());
        let (stop, stopped) = oneshot::channel();
        thread::spawn(move || runtime.block_on(stopped));
        Ok(Self { root, port, _stop_on_drop: stop })
    }

    pub fn url(&self) -> String {
        format!("http://127.0.0.1:{}/{NAME}", self.port)
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The bare repository.
    pub fn path(&self) -> PathBuf {
        self.root.path().join(NAME)
    }

    /// Writes these `(path, content)` files on a branch, and returns the commit's id. A new branch
    /// starts from `main`.
    pub fn commit(&self, branch: &str, files: &[(&str, &str)]) -> Result<String> {
        let tip = |branch| self.git(&["rev-parse", "--verify", &format!("refs/heads/{branch}")]);
        let parent = tip(branch).or_else(|_| tip("main")).ok();
        self.git(&["read-tree", parent.as_deref().unwrap_or("--empty")])?;
        for (path, content) in files {
            let blob = run(git(&self.path()).args(["hash-object", "-w", "--stdin"]), content)?;
            self.git(&["update-index", "--add", "--cacheinfo", "100644", &blob, path])?;
        }
        let tree = self.git(&["write-tree"])?;
        let mut commit = vec!["commit-tree", "-m", "Write files", &tree];
        commit.extend(parent.iter().flat_map(|parent| ["-p", parent]));
        let commit = self.git(&commit)?;
        self.git(&["update-ref", &format!("refs/heads/{branch}"), &commit])?;
        Ok(commit)
    }

    /// Runs git in the repository, to make a tag for instance, and returns what it printed.
    pub fn git(&self, args: &[&str]) -> Result<String> {
        run(git(&self.path()).args(args), "")
    }
}

/// A git that knows nothing of the settings of whoever runs the tests.
fn git(folder: &Path) -> Command {
    let mut git = Command::new("git");
    git.current_dir(folder).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
    git.env("GIT_CONFIG_NOSYSTEM", "1");
    git.args(["-c", "user.name=Sandyard", "-c", "user.email=sandyard@example.com"]);
    git
}

fn run(command: &mut Command, input: &str) -> Result<String> {
    let output = feed(command, input.as_bytes())?;
    ensure!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?.trim().to_owned())
}

fn feed(command: &mut Command, input: &[u8]) -> Result<Output> {
    let mut stdin = tempfile::tempfile()?;
    stdin.write_all(input)?;
    stdin.rewind()?;
    command.stdin(stdin).output().context("cannot run git")
}
