//! A process that a user has asked for. Its output is pulled, so a slow reader slows it down.

use std::collections::VecDeque;
use std::fmt::Display;
use std::future::pending;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group, test_kill_process_group};
use sandyard_protocol::process::Size;
use tokio::sync::oneshot;

use super::port::Port;
use super::reaper::Child;
use super::{Reaper, pty};

/// How long a process has between being asked to end and being killed.
const GRACE: Duration = Duration::from_secs(2);

/// The exit code that a shell gives for a program that it found but could not start.
pub const CANNOT_RUN: i32 = 126;

const CTRL_D: u8 = 4;

#[derive(Clone, Copy)]
pub enum Wiring {
    /// No input, and both outputs in one pipe, which keeps their order.
    Merged,
    Pipes,
    Terminal(Size),
}

pub enum Event {
    Stdout(Vec<u8>),
    Stderr(Vec<u8>),
    /// The last event: the exit code, or 128 plus the signal's number.
    Exit(i32),
}

/// Dropping it before it has exited ends its group. What it leaves behind by exiting lives on.
pub struct Process {
    group: Group,
    exit: Option<oneshot::Receiver<ExitStatus>>,
    stdout: Option<Port>,
    stderr: Option<Port>,
    last_events: VecDeque<Event>,
}

/// Dropping it closes the process's input, unless that is a terminal.
#[derive(Clone)]
pub struct Controls {
    group: Group,
    input: Option<Port>,
}

#[derive(Clone, Copy)]
struct Group {
    /// `None` if it could not be started.
    leader: Option<Pid>,
    on_terminal: bool,
}

impl Process {
    /// As in a shell, a program that cannot be started says why and exits with 126 or 127.
    pub fn spawn(reaper: &Reaper, command: Command, wiring: Wiring) -> (Self, Controls) {
        let program = command.get_program().to_owned();
        Self::try_spawn(reaper, command, wiring).unwrap_or_else(|error| {
            let code = if error.kind() == ErrorKind::NotFound { 127 } else { CANNOT_RUN };
            let process =
                Self::failed(format_args!("cannot run {}: {error}", program.display()), code);
            let controls = Controls { group: process.group, input: None };
            (process, controls)
        })
    }

    /// Stands in for a process that was never started.
    pub fn failed(why: impl Display, code: i32) -> Self {
        let message = format!("sandyard: {why}\n");
        let last_events = [Event::Stderr(message.into()), Event::Exit(code)].into();
        let group = Group { leader: None, on_terminal: false };
        Self { group, exit: None, stdout: None, stderr: None, last_events }
    }

    fn try_spawn(
        reaper: &Reaper,
        mut command: Command,
        wiring: Wiring,
    ) -> io::Result<(Self, Controls)> {
        let (input, stdout, stderr) = match wiring {
            Wiring::Merged => {
                let (output, writer) = io::pipe()?;
                command.stdout(writer.try_clone()?).stderr(writer);
                (None, Port::new(output)?, None)
            }
            Wiring::Pipes => {
                let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
                command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
                (Some(Port::new(stdin.1)?), Port::new(stdout.0)?, Some(Port::new(stderr.0)?))
            }
            Wiring::Terminal(size) => {
                let master = Port::new(pty::attach(&mut command, size)?)?;
                (Some(master.clone()), master, None)
            }
        };
        let on_terminal = matches!(wiring, Wiring::Terminal(_));
        let Child { pid, exit } =
            if on_terminal { reaper.spawn_leader(command)? } else { reaper.spawn(command)? };
        let group = Group { leader: Some(pid), on_terminal };
        let (exit, stdout, last_events) = (Some(exit), Some(stdout), VecDeque::new());
        Ok((Self { group, exit, stdout, stderr, last_events }, Controls { group, input }))
    }

    /// Safe to cancel. Nothing follows [`Event::Exit`].
    pub async fn next(&mut self) -> Event {
        if let Some(exit) = &mut self.exit {
            let status = tokio::select! {
                status = exit => status.expect("the reaper outlives every child"),
                bytes = read(self.stdout.as_ref()) => return Event::Stdout(bytes),
                bytes = read(self.stderr.as_ref()) => return Event::Stderr(bytes),
            };
            self.exit = None;
            let left = |port: &Option<Port>| port.as_ref().map_or(Vec::new(), Port::take_pending);
            self.last_events.extend(left(&self.stdout).into_iter().map(Event::Stdout));
            self.last_events.extend(left(&self.stderr).into_iter().map(Event::Stderr));
            let code = status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default());
            self.last_events.push_back(Event::Exit(code));
        }
        self.last_events.pop_front().expect("nothing is asked for after the exit")
    }

    /// Asks the group to end, and kills what is left of it a little later.
    pub fn stop(&self) {
        self.group.stop();
    }

    /// After a [`stop`](Self::stop), waits for what outlives the process in its group.
    pub async fn group_gone(&self) {
        let emptied = async {
            while self.group.leader.is_some_and(|leader| test_kill_process_group(leader).is_ok()) {
                tokio::time::sleep(GRACE / 100).await;
            }
        };
        // Even SIGKILL does not end a process that is stuck in the kernel.
        tokio::time::timeout(2 * GRACE, emptied).await.ok();
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if self.exit.as_mut().is_some_and(|exit| exit.try_recv().is_err()) {
            self.stop();
        }
        if !self.group.on_terminal {
            self.stdout.take().into_iter().chain(self.stderr.take()).for_each(Port::discard_rest);
        }
    }
}

impl Controls {
    /// Waits while the process does not read. Input that nothing can read any more is discarded.
    pub async fn write(&self, bytes: &[u8]) {
        if let Some(input) = &self.input {
            input.write(bytes).await.ok();
        }
    }

    pub async fn end_input(&mut self) {
        if self.group.on_terminal {
            self.write(&[CTRL_D]).await;
        } else {
            self.input = None;
        }
    }

    /// Does nothing without a terminal.
    pub fn resize(&self, size: Size) {
        if let Some(input) = &self.input {
            pty::resize(input, size).ok();
        }
    }

    /// Returns whether the name is known.
    pub fn signal(&self, name: &str) -> bool {
        let signal = match name {
            "ABRT" => Signal::ABORT,
            "ALRM" => Signal::ALARM,
            "CONT" => Signal::CONT,
            "HUP" => Signal::HUP,
            "INT" => Signal::INT,
            "KILL" => Signal::KILL,
            "QUIT" => Signal::QUIT,
            "STOP" => Signal::STOP,
            "TERM" => Signal::TERM,
            "USR1" => Signal::USR1,
            "USR2" => Signal::USR2,
            _ => return false,
        };
        self.group.signal(signal);
        true
    }

    /// See [`Process::stop`].
    pub fn stop(&self) {
        self.group.stop();
    }
}

impl Group {
    fn signal(self, signal: Signal) {
        if let Some(leader) = self.leader {
            kill_process_group(leader, signal).ok();
        }
    }

    fn stop(self) {
        // An interactive shell ignores SIGTERM, but passes a hang-up on to its jobs.
        self.signal(if self.on_terminal { Signal::HUP } else { Signal::TERM });
        tokio::spawn(async move {
            tokio::time::sleep(GRACE).await;
            self.signal(Signal::KILL);
        });
    }
}

/// Never returns once the port has ended.
async fn read(port: Option<&Port>) -> Vec<u8> {
    if let Some(open) = port
        && let Some(bytes) = open.read().await
    {
        return bytes;
    }
    pending().await
}
