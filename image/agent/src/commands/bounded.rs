//! Commands with a deadline, a budget for their output and a receipt.

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use sandyard_protocol::exec::{
    DEFAULT_OUTPUT_BYTES, DEFAULT_TIMEOUT_MS, ExecRequest, FLOOD_BYTES, HISTORY, MAX_COMMAND_CHARS,
    MAX_OUTPUT_BYTES, MAX_TIMEOUT_MS, Receipt, Status, TIMED_OUT,
};
use sandyard_protocol::launch::WORKSPACE_DIR;
use sandyard_protocol::process::Program;
use serde::Serialize;

use super::ledger::{Details, Entry, Ledger};
use super::{Error, Launcher, invalid};
use crate::process::{Event, Process, Wiring};
use crate::state::{self, StateFile};

#[derive(Clone, Default)]
pub struct Receipts(Arc<Ledger<Run>>);

/// A request with its defaults filled in.
#[derive(Clone, Serialize)]
struct Input {
    command: String,
    cwd: String,
    timeout_ms: u64,
    budget: usize,
}

struct Run {
    input: Input,
    output: OnceLock<Output>,
}

#[derive(Clone, Default)]
struct Output {
    stdout: Vec<u8>,
    stderr: Vec<u8>,
    truncated: bool,
}

impl Details for Run {
    const FILE: StateFile = state::RECEIPTS;
    const MAX_RUNNING: usize = 64;
    const BUDGET_BYTES: usize = 2 << 20;

    fn bytes(&self) -> usize {
        self.input.command.len() + self.output.get().map_or(0, Output::len)
    }
}

impl Receipts {
    /// The command runs to its end even if the caller goes away.
    pub async fn exec(&self, launcher: Launcher, request: ExecRequest) -> Result<Receipt, Error> {
        let (input, key) = (Input::new(&request)?, request.idempotency_key.as_deref());
        let (entry, new) = self.0.begin(&launcher.config.vm, key, &input, || {
            let program =
                Program { cwd: Some(input.cwd.clone()), ..Program::shell(&input.command) };
            let run = Arc::new(Run { input: input.clone(), output: OnceLock::new() });
            Ok((run.clone(), (run, launcher.command(&program, false)?)))
        })?;
        if let Some((run, command)) = new {
            let (ledger, entry, hold) = (self.0.clone(), entry.clone(), launcher.activity.hold());
            tokio::spawn(async move {
                let process = entry.spawn(&launcher.reaper, command, Wiring::Pipes).await;
                let (output, status, code) = supervise(process, &run.input).await;
                run.output.get_or_init(|| output);
                ledger.finish(&entry, status, code);
                drop(hold);
            });
        }
        entry.ended().await;
        Ok(receipt(&entry))
    }

    pub fn find(&self, vm: &str, id: &str) -> Result<Receipt, Error> {
        Ok(receipt(&self.0.find(vm, id)?))
    }

    pub fn history(&self, vm: &str) -> Result<Vec<Receipt>, Error> {
        Ok(self.0.history(vm)?.iter().take(HISTORY).map(receipt).collect())
    }
}

impl Input {
    fn new(request: &ExecRequest) -> Result<Self, Error> {
        let input = Self {
            command: request.command.trim().to_owned(),
            cwd: request.cwd.as_deref().unwrap_or(WORKSPACE_DIR).to_owned(),
            timeout_ms: request.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS),
            budget: request.max_output_bytes.unwrap_or(DEFAULT_OUTPUT_BYTES),
        };
        if !(1..=MAX_COMMAND_CHARS).contains(&input.command.chars().count()) {
            Err(invalid(format!("a command has 1 to {MAX_COMMAND_CHARS} characters")))
        } else if !(1..=MAX_TIMEOUT_MS).contains(&input.timeout_ms) {
            Err(invalid(format!("timeoutMs is 1 to {MAX_TIMEOUT_MS}; a task has no limit")))
        } else if input.budget > MAX_OUTPUT_BYTES {
            Err(invalid(format!("maxOutputBytes is at most {MAX_OUTPUT_BYTES}")))
        } else {
            Ok(input)
        }
    }
}

impl Output {
    fn len(&self) -> usize {
        self.stdout.len() + self.stderr.len()
    }

    /// Cuts the longer stream first, so that a noisy one does not crowd out the other's error.
    fn fit(&mut self, budget: usize) {
        self.truncated |= self.len() > budget;
        cut(&mut self.stdout, budget - self.stderr.len().min(budget / 2));
        cut(&mut self.stderr, budget - self.stdout.len());
    }
}

/// Leaves no part of a character.
fn cut(text: &mut Vec<u8>, length: usize) {
    let continues = |at: &usize| text.get(*at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let boundary = (length.saturating_sub(3)..=length).rev().find(|at| !continues(at));
    text.truncate(boundary.unwrap_or(length));
    text.shrink_to_fit();
}

async fn supervise(mut process: Process, input: &Input) -> (Output, Option<Status>, i32) {
    let mut deadline = pin!(tokio::time::sleep(Duration::from_millis(input.timeout_ms)));
    let (mut output, mut printed, mut verdict) = (Output::default(), 0, None);
    let code = loop {
        let (stream, bytes) = tokio::select! {
            event = process.next() => match event {
                Event::Stdout(bytes) => (&mut output.stdout, bytes),
                Event::Stderr(bytes) => (&mut output.stderr, bytes),
                Event::Exit(code) => break code,
            },
            () = &mut deadline, if verdict.is_none() => {
                verdict = Some(Status::TimedOut);
                process.stop();
                continue;
            }
        };
        if stream.len() <= input.budget {
            stream.extend_from_slice(&bytes);
        }
        printed += bytes.len();
        if printed > FLOOD_BYTES && verdict.is_none() {
            verdict = Some(Status::Failed);
            process.stop();
        }
    };
    let notice = match verdict {
        Some(Status::Failed) => {
            format!("\nsandyard: stopped after more than {} MiB of output\n", FLOOD_BYTES >> 20)
        }
        _ => String::new(),
    };
    output.fit(input.budget.saturating_sub(notice.len()));
    output.stderr.extend(notice.bytes());
    (output, verdict, if verdict == Some(Status::TimedOut) { TIMED_OUT } else { code })
}

fn receipt(entry: &Entry<Run>) -> Receipt {
    let run = entry.details.as_deref();
    let (command, cwd) = run.map(|run| (run.input.command.clone(), run.input.cwd.clone())).unzip();
    let output = run.and_then(|run| run.output.get()).cloned().unwrap_or_default();
    Receipt {
        outcome: entry.outcome(),
        command: command.unwrap_or_default(),
        cwd: cwd.unwrap_or_default(),
        stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
        stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        truncated: output.truncated,
        details_dropped: run.is_none(),
    }
}
