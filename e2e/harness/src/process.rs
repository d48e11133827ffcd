//! Child processes.

use std::fs::{self, OpenOptions};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Output, Stdio};

use anyhow::{Context, Result, bail, ensure};
use tokio::io::AsyncWriteExt;

/// Runs a command to its end, however that goes.
pub async fn run(command: &mut tokio::process::Command, input: &[u8]) -> Result<Output> {
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).kill_on_drop(true);
    let spawned = command.spawn();
    let mut child =
        spawned.with_context(|| format!("cannot start {:?}", command.as_std().get_program()))?;
    let mut stdin = child.stdin.take().expect("stdin is piped");
    // A program may end without reading it all.
    let feed = async move { stdin.write_all(input).await.ok() };
    Ok(tokio::join!(child.wait_with_output(), feed).0?)
}

/// What a command prints. Its failure is an error that holds its complaint.
pub async fn output(command: &mut tokio::process::Command) -> Result<String> {
    output_for(command, "").await
}

/// As [`output`], for a command that reads `input`.
pub async fn output_for(command: &mut tokio::process::Command, input: &str) -> Result<String> {
    let Output { status, stdout, stderr } = run(command, input.as_bytes()).await?;
    let (stdout, stderr) = (String::from_utf8(stdout)?, String::from_utf8_lossy(&stderr));
    let program = command.as_std().get_program();
    ensure!(status.success(), "{program:?} ended with {status}:\n{stdout}{stderr}");
    Ok(stdout)
}

/// Logs to a file, and ends with its handle.
pub struct Process {
    child: Child,
    log: PathBuf,
}

impl Process {
    pub fn spawn(command: &mut Command, log: &Path) -> Result<Self> {
        let file = OpenOptions::new().create(true).append(true).open(log)?;
        // In a group of its own, so that Ctrl-C leaves it up while the caller cleans up.
        command.stdin(Stdio::null()).stdout(file.try_clone()?).stderr(file).process_group(0);
        let child =
            command.spawn().with_context(|| format!("cannot start {:?}", command.get_program()))?;
        Ok(Self { child, log: log.to_owned() })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    pub fn exit_status(&mut self) -> Result<Option<ExitStatus>> {
        Ok(self.child.try_wait()?)
    }

    pub fn ensure_running(&mut self) -> Result<()> {
        let Some(status) = self.exit_status()? else { return Ok(()) };
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        bail!(
            "{} ends, with {status}:\n{}",
            self.log.display(),
            lines[lines.len().saturating_sub(10)..].join("\n")
        )
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
