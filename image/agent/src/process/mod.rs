//! Running a process and following its output.

mod port;
mod pty;
mod reaper;
mod running;

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::OwnedFd;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use rustix::process::{Signal, kill_process_group};

use self::port::Port;
use self::reaper::Child;
pub use self::reaper::Reaper;
pub use self::running::{CANNOT_RUN, Controls, Event, Process, Wiring};

pub struct Job {
    command: Command,
    stdout: Option<File>,
    patience: Duration,
}

impl Job {
    pub fn new(command: Command) -> Self {
        Self { command, stdout: None, patience: Duration::MAX }
    }

    /// Sends the standard output to a file, apart from the rest.
    pub fn stdout(self, file: File) -> Self {
        Self { stdout: Some(file), ..self }
    }

    /// Kills the process and its group if they print nothing for so long.
    pub fn patience(self, patience: Duration) -> Self {
        Self { patience, ..self }
    }

    /// Passes on both output streams until the process itself exits. What it leaves in the
    /// background lives on.
    pub async fn run(
        self,
        reaper: &Reaper,
        mut on_output: impl FnMut(&[u8]),
    ) -> Result<ExitStatus> {
        let Self { mut command, stdout, patience } = self;
        let (reader, writer) = io::pipe()?;
        let output = Port::new(reader)?;
        command.stdout(stdout.map_or(OwnedFd::from(writer.try_clone()?), OwnedFd::from));
        command.stderr(writer);
        let Child { pid, mut exit } = reaper.spawn(command).map_err(not_started)?;

        let mut open = true;
        let status = loop {
            tokio::select! {
                status = &mut exit => break status?,
                read = output.read(), if open => match read {
                    None => open = false,
                    Some(bytes) => on_output(&bytes),
                },
                () = tokio::time::sleep(patience) => {
                    kill_process_group(pid, Signal::KILL)?;
                    exit.await?;
                    bail!("stalled: nothing happened for {}", humantime::format_duration(patience));
                }
            }
        };
        output.take_pending().iter().for_each(|bytes| on_output(bytes));
        output.discard_rest();
        Ok(status)
    }
}

fn not_started(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::ArgumentListTooLong => {
            anyhow!("could not start: its script and variables exceed what Linux allows")
        }
        _ => anyhow!("could not start: {error}"),
    }
}

/// How a process ended, as a clause.
pub fn describe(status: ExitStatus) -> String {
    match status.code() {
        Some(code) => format!("exited with status {code}"),
        None => format!("was killed by signal {}", status.signal().unwrap_or_default()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn a_silent_process_is_killed_once_patience_runs_out() {
        let reaper = Reaper::start().unwrap();
        let mut sleep = Command::new("sleep");
        sleep.arg("600");
        let job = Job::new(sleep).patience(Duration::from_millis(50));
        let error = job.run(&reaper, |_| {}).await.unwrap_err();
        assert_eq!(error.to_string(), "stalled: nothing happened for 50ms");
        reaper.for_each_child(|child| panic!("{child:?} is still there")).unwrap();
    }
}
