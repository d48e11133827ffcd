//! Which commands have run, so that none with an idempotency key runs twice.
//!
//! Outcomes are appended to a file. Commands and output may hold secrets, and stay in memory.

use std::cmp::Reverse;
use std::process::Command;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::Context;
use parking_lot::{Mutex, MutexGuard};
use sandyard_protocol::exec::{HISTORY, MAX_KEY_BYTES, Outcome, Status};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use tokio::sync::watch;

use super::{Error, invalid};
use crate::process::{CANNOT_RUN, Process, Reaper, Wiring};
use crate::state::StateFile;

/// How many commands with a key are remembered, so that a key outlasts the history.
const KEYS: usize = 1000;

/// The file is rewritten once it has this many lines.
const MAX_LINES: usize = 4 * (KEYS + HISTORY);

/// What is known of a command besides its outcome.
pub trait Details {
    const FILE: StateFile;
    const MAX_RUNNING: usize;
    /// The memory that the details of ended commands share. The oldest make room.
    const BUDGET_BYTES: usize;

    fn bytes(&self) -> usize;
}

pub struct Ledger<D>(Mutex<Book<D>>);

struct Book<D> {
    vm: String,
    /// What began or ended last is last.
    entries: Vec<Entry<D>>,
    lines: usize,
}

pub struct Entry<D> {
    outcome: watch::Sender<Outcome>,
    /// A digest of the key and the input, if there was a key.
    input: Option<String>,
    pub details: Option<Arc<D>>,
}

#[derive(Serialize, Deserialize)]
struct Line {
    vm: String,
    input: Option<String>,
    outcome: Outcome,
}

impl<D> Default for Ledger<D> {
    fn default() -> Self {
        Self(Mutex::new(Book { vm: String::new(), entries: Vec::new(), lines: 0 }))
    }
}

impl<D> Clone for Entry<D> {
    fn clone(&self) -> Self {
        let Self { outcome, input, details } = self;
        Self { outcome: outcome.clone(), input: input.clone(), details: details.clone() }
    }
}

impl<D: Details> Entry<D> {
    pub fn outcome(&self) -> Outcome {
        self.outcome.borrow().clone()
    }

    pub async fn ended(&self) {
        self.outcome.subscribe().wait_for(|outcome| outcome.status != Status::Running).await.ok();
    }

    /// Starts the command, with no input, once not even a power cut can lose its key.
    pub async fn spawn(&self, reaper: &Reaper, command: Command, wiring: Wiring) -> Process {
        let sync = async { tokio::task::spawn_blocking(|| D::FILE.sync()).await? };
        if self.input.is_some()
            && let Err(error) = sync.await
        {
            return Process::failed(format_args!("not started: {error:#}"), CANNOT_RUN);
        }
        Process::spawn(reaper, command, wiring).0
    }

    fn is(&self, id: &str) -> bool {
        self.outcome.borrow().id == id
    }

    fn runs(&self) -> bool {
        self.outcome.borrow().status == Status::Running
    }
}

impl<D: Details> Ledger<D> {
    /// Returns the key's earlier entry, or else records a new one and returns it with what
    /// `prepare` made. The caller must then [`finish`](Self::finish) it.
    pub fn begin<T>(
        &self,
        vm: &str,
        key: Option<&str>,
        input: &impl Serialize,
        prepare: impl FnOnce() -> Result<(Arc<D>, T), Error>,
    ) -> Result<(Entry<D>, Option<T>), Error> {
        let (id, input) = identify(key, input)?;
        let mut book = self.open(vm)?;
        if let Some(earlier) = book.entries.iter().find(|entry| entry.is(&id)) {
            let same = earlier.input == input;
            return same.then(|| (earlier.clone(), None)).ok_or(Error::KeyReused);
        }
        if book.entries.iter().filter(|entry| entry.runs()).count() >= D::MAX_RUNNING {
            return Err(Error::TooMany(D::MAX_RUNNING));
        }
        let (details, prepared) = prepare()?;
        let (status, started_at) = (Status::Running, now());
        let outcome = Outcome { id, status, exit_code: None, started_at, completed_at: None };
        let entry = Entry { outcome: watch::Sender::new(outcome), input, details: Some(details) };
        // Without a key nothing depends on the line, and a full disk takes a command to clear.
        if let (Err(error), Some(_)) = (book.write(&entry), key) {
            return Err(error.into());
        }
        book.add(entry.clone());
        Ok((entry, Some(prepared)))
    }

    /// Without a `status`, the exit code decides it.
    pub fn finish(&self, entry: &Entry<D>, status: Option<Status>, exit_code: i32) {
        let by_code = if exit_code == 0 { Status::Succeeded } else { Status::Failed };
        entry.outcome.send_modify(|outcome| {
            outcome.status = status.unwrap_or(by_code);
            outcome.exit_code = Some(exit_code);
            outcome.completed_at = Some(now());
        });
        let mut book = self.0.lock();
        if book.entries.iter().any(|held| held.outcome.same_channel(&entry.outcome)) {
            // If this fails, a later agent reports that the outcome is unknown, which is safe.
            book.write(entry).ok();
            book.add(entry.clone());
        }
    }

    pub fn find(&self, vm: &str, id: &str) -> Result<Entry<D>, Error> {
        self.open(vm)?.entries.iter().find(|entry| entry.is(id)).cloned().ok_or(Error::NotFound)
    }

    /// Those that run and the latest [`HISTORY`], newest first.
    pub fn history(&self, vm: &str) -> Result<Vec<Entry<D>>, Error> {
        let book = self.open(vm)?;
        let by_age = book.entries.iter().rev().enumerate();
        let shown = by_age.filter(|(age, entry)| *age < HISTORY || entry.runs());
        let mut history: Vec<_> = shown.map(|(_, entry)| entry.clone()).collect();
        history.sort_by_cached_key(|entry| Reverse(entry.outcome().started_at));
        Ok(history)
    }

    /// A fork inherits the file and maybe this memory, but is another VM.
    fn open(&self, vm: &str) -> anyhow::Result<MutexGuard<'_, Book<D>>> {
        let mut book = self.0.lock();
        if book.vm != vm {
            *book = Book::load(vm)?;
        }
        Ok(book)
    }
}

impl<D: Details> Book<D> {
    fn load(vm: &str) -> anyhow::Result<Self> {
        let text = D::FILE.read()?.unwrap_or_default();
        let mut book = Self { vm: vm.to_owned(), entries: Vec::new(), lines: text.lines().count() };
        let lines = text.lines().filter_map(|line| serde_json::from_str::<Line>(line).ok());
        for Line { input, mut outcome, .. } in lines.filter(|line| line.vm == vm) {
            if outcome.status == Status::Running {
                outcome.status = Status::Interrupted;
            }
            book.add(Entry { outcome: watch::Sender::new(outcome), input, details: None });
        }
        Ok(book)
    }

    /// Puts it last, in the place of its earlier state, and forgets what no longer fits.
    fn add(&mut self, entry: Entry<D>) {
        let id = entry.outcome().id;
        let (mut keys, mut bytes) = (0, 0);
        let earlier = self.entries.drain(..).rev().filter(|earlier| !earlier.is(&id));
        let by_age = std::iter::once(entry).chain(earlier).enumerate();
        let kept = by_age.filter_map(|(age, mut entry)| {
            keys += usize::from(entry.input.is_some());
            if entry.runs() {
                return Some(entry);
            }
            let newest = bytes == 0;
            bytes += entry.details.as_deref().map_or(0, D::bytes);
            if age >= HISTORY || (bytes > D::BUDGET_BYTES && !newest) {
                entry.details = None;
            }
            (age < HISTORY || (entry.input.is_some() && keys <= KEYS)).then_some(entry)
        });
        self.entries = kept.collect();
        self.entries.reverse();
    }

    fn write(&mut self, entry: &Entry<D>) -> anyhow::Result<()> {
        // The break comes first, so that a line cut short cannot spoil the next.
        let line = |entry: &Entry<D>| {
            let (vm, input) = (self.vm.clone(), entry.input.clone());
            let line = serde_json::to_string(&Line { vm, input, outcome: entry.outcome() });
            format!("\n{}", line.expect("a line is plain data"))
        };
        if self.lines >= MAX_LINES {
            D::FILE.replace_durably(self.entries.iter().map(line).collect::<String>())?;
            self.lines = self.entries.len();
        }
        self.lines += 1;
        D::FILE.append(line(entry))
    }
}

/// Returns the id and the input's digest. The key salts the digest and is itself never stored, so
/// the disk alone does not help to guess a secret in a command.
fn identify(key: Option<&str>, input: &impl Serialize) -> Result<(String, Option<String>), Error> {
    let Some(key) = key else {
        return Ok((format!("{:016x}", getrandom::u64().context("cannot make an id")?), None));
    };
    if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Err(invalid(format!("an idempotency key has 1 to {MAX_KEY_BYTES} bytes")));
    }
    let digest = |bytes: &[u8]| hex::encode(&Sha256::digest(bytes)[..16]);
    let salted = serde_json::to_vec(&(key, input)).expect("input is plain data");
    Ok((digest(key.as_bytes()), Some(digest(&salted))))
}

fn now() -> String {
    humantime::format_rfc3339_micros(SystemTime::now()).to_string()
}
