//! The one place that waits for children.
//!
//! The agent adopts the orphans of what it starts: a VM may have no init to reap them, and a seal
//! has to find them. Waiting for any child would take the exit status from whoever else waits for
//! one, so every process of the server must be started here.

use std::collections::HashMap;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Command, ExitStatus};
use std::sync::Arc;
use std::{fs, io};

use anyhow::{Context, Result};
use parking_lot::Mutex;
use rustix::process::{Pid, WaitOptions, getpid, set_child_subreaper, wait};
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;

#[derive(Clone, Default)]
pub struct Reaper {
    /// Nothing is reaped while this is locked.
    waiting: Arc<Mutex<HashMap<Pid, oneshot::Sender<ExitStatus>>>>,
}

pub struct Child {
    /// Also the id of its process group.
    pub pid: Pid,
    pub exit: oneshot::Receiver<ExitStatus>,
}

impl Reaper {
    pub fn start() -> Result<Self> {
        set_child_subreaper(Some(getpid())).context("cannot adopt orphans")?;
        let mut exits = signal(SignalKind::child())?;
        let reaper = Self::default();
        let in_background = reaper.clone();
        tokio::spawn(async move {
            while exits.recv().await.is_some() {
                in_background.reap();
            }
        });
        Ok(reaper)
    }

    /// Starts a command in a process group of its own.
    pub fn spawn(&self, mut command: Command) -> io::Result<Child> {
        command.process_group(0);
        self.spawn_leader(command)
    }

    /// Starts a command that is already set up to lead a group or a session.
    pub fn spawn_leader(&self, mut command: Command) -> io::Result<Child> {
        let mut waiting = self.waiting.lock();
        let pid = Pid::from_child(&command.spawn()?);
        let (sender, exit) = oneshot::channel();
        waiting.insert(pid, sender);
        Ok(Child { pid, exit })
    }

    /// Visits each child, adopted or not, while its id cannot pass to another process.
    pub fn for_each_child(&self, mut visit: impl FnMut(Pid)) -> io::Result<()> {
        let _no_reaping = self.waiting.lock();
        let own = getpid();
        for entry in fs::read_dir("/proc")? {
            let pid = entry?.file_name().to_str().and_then(parse_pid);
            if let Some(child) = pid.filter(|&pid| parent_of(pid) == Some(own)) {
                visit(child);
            }
        }
        Ok(())
    }

    fn reap(&self) {
        let mut waiting = self.waiting.lock();
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if let Some(waiter) = waiting.remove(&pid) {
                waiter.send(ExitStatus::from_raw(status.as_raw())).ok();
            }
        }
    }
}

fn parent_of(pid: Pid) -> Option<Pid> {
    let stat = fs::read(format!("/proc/{}/stat", pid.as_raw_pid())).ok()?;
    // The program's name comes first, in parentheses, and may hold anything.
    let after_name = str::from_utf8(stat.rsplit(|&byte| byte == b')').next()?).ok()?;
    parse_pid(after_name.split_whitespace().nth(1)?)
}

fn parse_pid(text: &str) -> Option<Pid> {
    Pid::from_raw(text.parse().ok()?)
}
