//! Starts, reaps and ends the processes of a guest.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, kill_process_group, wait};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::oneshot;
use tokio::time::{sleep, timeout};
use tokio_util::task::TaskTracker;

use super::link::{self, Event, Exec, Link, Output, Refusal, Stream};

/// The time between TERM and KILL.
const GRACE: Duration = Duration::from_secs(3);

/// What a pipe holds, and so the most that can be unread when its writer exits.
const PIPE_BYTES: usize = 64 << 10;

const BASE_ENV: [(&str, &str); 3] = [
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("HOME", "/root"),
    ("USER", "root"),
];

/// It reaps orphans too, so it cannot leave the waiting to `tokio::process`. It must run on one
/// thread, or a child could be reaped before it is known.
#[derive(Default)]
pub struct Supervisor {
    exits: Mutex<HashMap<Pid, oneshot::Sender<i32>>>,
    reports: TaskTracker,
}

struct Child {
    pid: Pid,
    stdout: Pipe,
    stderr: Pipe,
    exit: oneshot::Receiver<i32>,
}

impl Supervisor {
    pub fn start() -> anyhow::Result<Arc<Self>> {
        // Anywhere else, `end_all` would signal processes that are not a guest's.
        anyhow::ensure!(getpid().is_init(), "only a guest's first process may be its init");
        let supervisor = Arc::new(Self::default());
        let mut deaths = signal(SignalKind::child())?;
        let reaper = supervisor.clone();
        tokio::spawn(async move {
            while deaths.recv().await.is_some() {
                reaper.reap();
            }
        });
        Ok(supervisor)
    }

    pub async fn run(&self, exec: Exec, mut link: Link) -> io::Result<()> {
        let child = self.spawn(exec);
        link::send(&mut link, &child.as_ref().map(|child| child.pid.as_raw_pid())).await?;
        if let Ok(child) = child {
            self.reports.spawn(child.report(link));
        }
        Ok(())
    }

    pub fn signal(&self, pid: i32, signal: i32) -> io::Result<()> {
        let signal = Signal::from_named_raw(signal).ok_or(io::ErrorKind::InvalidInput)?;
        match Pid::from_raw(pid).filter(|pid| self.exits.lock().contains_key(pid)) {
            Some(pid) => Ok(kill_process(pid, signal)?),
            None => Ok(()),
        }
    }

    pub fn freeze(&self, frozen: bool) {
        self.signal_all(if frozen { Signal::STOP } else { Signal::CONT });
    }

    /// Every process but init.
    pub fn count(&self) -> io::Result<usize> {
        let pids = std::fs::read_dir("/proc")?.flatten();
        let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok());
        Ok(pids.filter(|pid| *pid != 1).count())
    }

    /// This is `kill(-1)`: every process in the guest's namespace but init. It fails if there is none.
    fn signal_all(&self, signal: Signal) {
        let _ = kill_process_group(Pid::INIT, signal);
    }

    /// Asks every process to end. The kernel kills the rest when init exits.
    pub async fn end_all(&self) {
        self.signal_all(Signal::TERM);
        self.freeze(false);
        self.reports.close();
        let _ = timeout(GRACE, async {
            while self.reap() {
                sleep(Duration::from_millis(2)).await;
            }
            self.reports.wait().await;
        })
        .await;
    }

    fn spawn(&self, exec: Exec) -> Result<Child, Refusal> {
        // Otherwise this would pass for a missing program.
        if !exec.cwd.is_dir() {
            return Err(Refusal::Failed(format!("{} is not a directory", exec.cwd.display())));
        }
        let (stdout, stdout_end) = io::pipe()?;
        let (stderr, stderr_end) = io::pipe()?;
        let child = Command::new(exec.program)
            .args(exec.args)
            .env_clear()
            .envs(BASE_ENV)
            .envs(exec.env)
            .current_dir(exec.cwd)
            .stdin(Stdio::null())
            .stdout(stdout_end)
            .stderr(stderr_end)
            .process_group(0)
            .spawn()?;
        let pid = Pid::from_child(&child);
        let (sender, exit) = oneshot::channel();
        self.exits.lock().insert(pid, sender);
        let stdout = Pipe::new(Stream::Stdout, stdout.into())?;
        let stderr = Pipe::new(Stream::Stderr, stderr.into())?;
        Ok(Child { pid, stdout, stderr, exit })
    }

    /// Returns whether any process is left.
    fn reap(&self) -> bool {
        while let Ok(ended) = wait(WaitOptions::NOHANG) {
            let Some((pid, status)) = ended else { return true };
            let code = status.exit_status().or(status.terminating_signal().map(|n| 128 + n));
            if let (Some(exit), Some(code)) = (self.exits.lock().remove(&pid), code) {
                let _ = exit.send(code);
            }
        }
        false
    }
}

impl Child {
    /// A command is over when its process exits, even if what it left behind holds its pipes.
    async fn report(mut self, mut link: Link) -> io::Result<()> {
        let code = loop {
            let output = tokio::select! {
                Some(output) = self.stdout.next() => output,
                Some(output) = self.stderr.next() => output,
                code = &mut self.exit => break code.map_err(io::Error::other)?,
            };
            link::send(&mut link, &Event::Output(output)).await?;
        };
        for output in [self.stdout.finish(), self.stderr.finish()].into_iter().flatten() {
            link::send(&mut link, &Event::Output(output)).await?;
        }
        link::send(&mut link, &Event::Exit(code)).await
    }
}

struct Pipe {
    stream: Stream,
    receiver: pipe::Receiver,
    unsent: Vec<u8>,
}

impl Pipe {
    fn new(stream: Stream, fd: OwnedFd) -> io::Result<Self> {
        Ok(Self { stream, receiver: pipe::Receiver::from_owned_fd(fd)?, unsent: Vec::new() })
    }

    async fn next(&mut self) -> Option<Output> {
        self.unsent.reserve(PIPE_BYTES);
        self.receiver.read_buf(&mut self.unsent).await.ok().filter(|&read| read > 0)?;
        // The last bytes may be half of a character.
        let held = self.unsent.utf8_chunks().last().map_or(0, |chunk| chunk.invalid().len());
        let rest = self.unsent.split_off(self.unsent.len() - held);
        let text = String::from_utf8_lossy(&std::mem::replace(&mut self.unsent, rest)).into();
        Some(Output { stream: self.stream, text })
    }

    /// Takes what is there now, and discards what comes later so that no writer gets SIGPIPE.
    fn finish(self) -> Option<Output> {
        let Self { stream, mut receiver, mut unsent } = self;
        unsent.reserve(PIPE_BYTES);
        // Read directly, since the runtime may not have noticed the last write yet.
        let _ = rustix::io::read(&receiver, rustix::buffer::spare_capacity(&mut unsent));
        tokio::spawn(async move { tokio::io::copy(&mut receiver, &mut tokio::io::sink()).await });
        let text = String::from_utf8_lossy(&unsent).into_owned();
        (!text.is_empty()).then_some(Output { stream, text })
    }
}
