//! The seal says that a build ran to its end on this disk and left no secret there.

mod search;

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::process::{Signal, kill_process, test_kill_process};
use sandyard_protocol::boot::{Config, Provenance, Purpose};
use serde::{Deserialize, Serialize};

use super::journal::Journal;
use super::log;
use crate::process::Reaper;
use crate::secrets::Secrets;
use crate::state;

/// How long a process has to put its files in order, and then again to die.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Serialize, Deserialize)]
struct Seal {
    builder: String,
    provenance: Provenance,
}

pub fn apply(config: &Config, journal: &Journal, secrets: &Secrets) -> Result<()> {
    let since = match config.purpose {
        Purpose::Promotion { .. } => i64::MIN,
        _ => journal.first_boot_began(),
    };
    search::written_files(since, secrets)?;
    // The seal must not reach the disk before what it vouches for.
    rustix::fs::sync();
    let seal = Seal { builder: config.vm.clone(), provenance: journal.provenance() };
    state::SEAL.replace_durably(serde_json::to_vec(&seal)?)?;
    state::hand_back()
}

pub fn remove() -> Result<()> {
    state::SEAL.remove()
}

pub fn verify(builder: &str) -> Result<()> {
    let sealer = read()?.map(|seal| seal.builder);
    let sealer = sealer.with_context(|| format!("the disk lacks the seal of {builder}"))?;
    ensure!(sealer == builder, "the disk was sealed by {sealer}, not by {builder}");
    Ok(())
}

/// What the builder left in the seal, with this boot's steps as the checks.
pub fn provenance() -> Result<Provenance> {
    let seal = read()?.context("the disk bears no seal")?;
    let checks = Journal::stored()?.context("the boot's journal is gone")?.timings();
    Ok(Provenance { checks, ..seal.provenance })
}

fn read() -> Result<Option<Seal>> {
    let seal = state::SEAL.read()?.map(|text| serde_json::from_str(&text));
    seal.transpose().context("the seal is garbled")
}

/// Ends what the steps left running, which could write a secret after the search. Each process
/// that dies hands its children to the agent, so going round reaches every descendant.
pub fn end_leftovers(reaper: &Reaper) -> Result<()> {
    let began = Instant::now();
    let mut asked = HashSet::new();
    loop {
        let (mut left, mut out_of_reach) = (0, 0);
        reaper.for_each_child(|child| {
            let signalled = if began.elapsed() > GRACE {
                kill_process(child, Signal::KILL)
            } else if asked.insert(child) {
                kill_process(child, Signal::TERM)
            } else {
                test_kill_process(child)
            };
            match signalled {
                Ok(()) => left += 1,
                Err(_) => out_of_reach += 1,
            }
        })?;
        if left == 0 {
            if out_of_reach > 0 {
                log::write(format_args!(
                    "quiesce: {out_of_reach} processes of other users live on"
                ));
            }
            return Ok(());
        }
        if began.elapsed() > 2 * GRACE {
            bail!("{left} processes that the steps left running would not end");
        }
        thread::sleep(Duration::from_millis(10));
    }
}
