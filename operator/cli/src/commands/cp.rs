use std::ffi::OsStr;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use sandyard_protocol::scope;
use sandyard_protocol::user::Progress;

use crate::access::Access;
use crate::cluster::Cluster;
use crate::output::{Format, note};

#[derive(clap::Args)]
pub struct Cp {
    /// A local path, or NAME:PATH. FOLDER/. stands for a folder's contents
    source: PathBuf,
    /// NAME:PATH, or a local path. A relative path in a Workspace starts at /workspace
    destination: PathBuf,
    /// Wake the Workspace if it is asleep
    #[arg(long)]
    wake: bool,
}

impl Cp {
    pub async fn run(self, cluster: &Arc<Cluster>, format: Format) -> Result<()> {
        let (workspace, remote, is_upload) = match (split(&self.source), split(&self.destination)) {
            (None, Some((workspace, remote))) => (workspace, remote, true),
            (Some((workspace, remote)), None) => (workspace, remote, false),
            _ => bail!(
                "Exactly one side must be NAME:PATH. Write a local name with a colon as ./NAME."
            ),
        };
        let access = Access::new(cluster, workspace, &[scope::FILES], self.wake);
        let client = access.client().await?;
        let copied = match is_upload {
            true => client.upload(&self.source, remote, meter()).await,
            false => client.download(remote, &self.destination, meter()).await,
        };
        let tally = copied.map_err(|error| access.explain(error))?;
        if tally.skipped > 0 {
            note(format_args!("Left out {} sockets, pipes or devices.", tally.skipped));
        }
        if format == Format::Json {
            format.print("", &tally)?;
        }
        Ok(())
    }
}

/// As for scp, a colon counts only before the first slash.
fn split(argument: &Path) -> Option<(&str, &Path)> {
    let bytes = argument.as_os_str().as_bytes();
    let colon = bytes.iter().position(|&byte| byte == b':')?;
    let name = str::from_utf8(&bytes[..colon]).ok();
    let name = name.filter(|name| !name.is_empty() && !name.contains('/'))?;
    Some((name, Path::new(OsStr::from_bytes(&bytes[colon + 1..]))))
}

fn meter() -> impl FnMut(Progress) {
    let mut line = StatusLine { shown_at: Instant::now(), is_open: false };
    move |Progress { done, total }| line.show(done, total)
}

/// Rewritten in place on a terminal. Anywhere else it is a line now and then.
struct StatusLine {
    shown_at: Instant,
    is_open: bool,
}

impl StatusLine {
    fn show(&mut self, done: u64, total: u64) {
        if self.shown_at.elapsed() < Duration::from_secs(if self.is_open { 1 } else { 2 }) {
            return;
        }
        (self.shown_at, self.is_open) = (Instant::now(), io::stderr().is_terminal());
        let end = if self.is_open { '\r' } else { '\n' };
        write!(io::stderr(), "Copied {} of {} MiB{end}", done >> 20, total >> 20).ok();
    }
}

impl Drop for StatusLine {
    fn drop(&mut self) {
        if self.is_open {
            write!(io::stderr(), "\x1b[K").ok();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_colon_names_a_workspace_only_before_any_slash() {
        assert_eq!(split(Path::new("alice:a:b/c")), Some(("alice", Path::new("a:b/c"))));
        assert_eq!(split(Path::new("alice:")), Some(("alice", Path::new(""))));
        for local in ["file", "./a:b", "/tmp/a:b", ":a"] {
            assert_eq!(split(Path::new(local)), None, "{local}");
        }
    }
}
