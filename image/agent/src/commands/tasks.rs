//! Commands that run on without a client, and hold the VM open meanwhile.

use std::sync::Arc;

use sandyard_protocol::exec::Status;
use sandyard_protocol::tasks::{KEPT_OUTPUT_BYTES, MAX_RUNNING, Task, TaskRequest};
use tokio_util::sync::CancellationToken;

use super::ledger::{Details, Entry, Ledger};
use super::{Error, Launcher};
use crate::backlog::Backlog;
use crate::process::{Event, Process, Wiring};
use crate::state::{self, StateFile};

const LABEL_CHARS: usize = 1000;

#[derive(Clone, Default)]
pub struct Tasks(Arc<Ledger<Run>>);

struct Run {
    label: String,
    output: Backlog,
    cancel: CancellationToken,
}

impl Details for Run {
    const FILE: StateFile = state::TASKS;
    const MAX_RUNNING: usize = MAX_RUNNING;
    const BUDGET_BYTES: usize = 4 * KEPT_OUTPUT_BYTES;

    fn bytes(&self) -> usize {
        let kept = self.output.kept();
        (kept.end - kept.start) as usize
    }
}

impl Tasks {
    pub fn start(&self, launcher: Launcher, request: TaskRequest) -> Result<Task, Error> {
        let TaskRequest { program, idempotency_key: key } = request;
        let (entry, new) = self.0.begin(&launcher.config.vm, key.as_deref(), &program, || {
            let label = program.command.clone().unwrap_or_else(|| program.argv.join(" "));
            let run = Arc::new(Run {
                label: label.chars().take(LABEL_CHARS).collect(),
                output: Backlog::new(KEPT_OUTPUT_BYTES),
                cancel: CancellationToken::new(),
            });
            Ok((run.clone(), (run, launcher.command(&program, false)?)))
        })?;
        if let Some((run, command)) = new {
            let (ledger, entry, hold) = (self.0.clone(), entry.clone(), launcher.activity.hold());
            tokio::spawn(async move {
                let process = entry.spawn(&launcher.reaper, command, Wiring::Merged).await;
                let (status, code) = supervise(process, &run).await;
                // In this order, a follower that has seen the end finds the outcome.
                ledger.finish(&entry, status, code);
                run.output.end(code);
                drop(hold);
            });
        }
        Ok(task(&entry))
    }

    pub fn find(&self, vm: &str, id: &str) -> Result<Task, Error> {
        Ok(task(&self.0.find(vm, id)?))
    }

    pub fn history(&self, vm: &str) -> Result<Vec<Task>, Error> {
        Ok(self.0.history(vm)?.iter().map(task).collect())
    }

    /// Waits for the end. A task that has already ended keeps its outcome.
    pub async fn cancel(&self, vm: &str, id: &str) -> Result<Task, Error> {
        let entry = self.0.find(vm, id)?;
        if let Some(run) = &entry.details {
            run.cancel.cancel();
        }
        entry.ended().await;
        Ok(task(&entry))
    }

    /// `None` if only the outcome is left.
    pub fn output(&self, vm: &str, id: &str) -> Result<Option<Backlog>, Error> {
        Ok(self.0.find(vm, id)?.details.map(|run| run.output.clone()))
    }
}

async fn supervise(mut process: Process, run: &Run) -> (Option<Status>, i32) {
    let mut verdict = None;
    loop {
        tokio::select! {
            event = process.next() => match event {
                Event::Stdout(bytes) | Event::Stderr(bytes) => run.output.push(&bytes),
                Event::Exit(code) => return (verdict, code),
            },
            () = run.cancel.cancelled(), if verdict.is_none() => {
                verdict = Some(Status::Cancelled);
                process.stop();
            }
        }
    }
}

fn task(entry: &Entry<Run>) -> Task {
    let run = entry.details.as_deref();
    let kept = run.map(|run| run.output.kept()).unwrap_or_default();
    Task {
        outcome: entry.outcome(),
        command: run.map(|run| run.label.clone()).unwrap_or_default(),
        output_start: kept.start,
        output_end: kept.end,
        details_dropped: run.is_none(),
    }
}
