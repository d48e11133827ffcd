//! How a boot runs its processes.

use anyhow::Result;
use tokio::runtime::Handle;

use crate::backlog::Backlog;
use crate::process::{self, Job, Reaper};
use crate::secrets::{Redactor, Secrets, Tail};
use crate::variables::Variables;

/// A process that did not succeed.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Exited {
    pub cause: String,
    /// The end of its output, redacted.
    pub output: String,
}

pub struct Shell<'a> {
    pub variables: &'a Variables,
    pub secrets: &'a Secrets,
    pub reaper: &'a Reaper,
    pub transcript: Option<&'a Backlog>,
}

impl Shell<'_> {
    pub fn script(&self, script: &str) -> Result<()> {
        Ok(self.run(Job::new(self.variables.shell(script)?))?)
    }

    /// Blocks the boot's thread until the process exits.
    pub fn run(&self, job: Job) -> Result<(), Exited> {
        let mut tail = Tail::new(self.secrets);
        let mut redactor = Redactor::new(self.secrets);
        let ended = Handle::current().block_on(job.run(self.reaper, |output| {
            tail.push(output);
            self.transcript.inspect(|it| it.push(&redactor.push(output)));
        }));
        self.transcript.inspect(|it| it.push(&redactor.finish()));
        let cause = match ended {
            Ok(status) if status.success() => return Ok(()),
            Ok(status) => process::describe(status),
            Err(error) => format!("{error:#}"),
        };
        Err(Exited { cause, output: tail.redacted() })
    }
}
