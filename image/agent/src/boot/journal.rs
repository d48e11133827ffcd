//! What this boot has done so far, kept on disk so that a restarted agent does not do it again.

use std::time::Duration;

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};
use sandyard_protocol::boot::{Config, Provenance, Step, Timing};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::state;

/// With these limits a provenance fits into the longest answer that the operator reads.
const MAX_DROPPED: usize = 100;
const MAX_PATH_BYTES: usize = 200;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    vm: String,
    boot: String,
    first_boot_began: i64,
    /// Once this boot is past the checkout.
    checkout: Option<Checkout>,
    /// The steps that have succeeded, in order.
    finished: Vec<Finished>,
    /// What the scrub has removed, fit to be shown.
    dropped: Vec<String>,
}

#[derive(Serialize, Deserialize)]
struct Checkout {
    commit: Option<String>,
    /// Unless there was no repository to fetch.
    timing: Option<Timing>,
}

#[derive(Serialize, Deserialize)]
struct Finished {
    digest: String,
    timing: Timing,
}

impl Journal {
    /// Calls `on_new_boot` first, unless this boot already has a journal.
    pub fn open(config: &Config, on_new_boot: impl FnOnce()) -> Result<Self> {
        let first_boot_began = match Self::stored()?.filter(|stored| stored.vm == config.vm) {
            Some(stored) if stored.boot == config.boot => return Ok(stored),
            Some(stored) => stored.first_boot_began,
            // Files get their times from this clock, which lags the precise one.
            None => clock_gettime(ClockId::RealtimeCoarse).tv_sec,
        };
        on_new_boot();
        let (vm, boot) = (config.vm.clone(), config.boot.clone());
        let journal = Self { vm, boot, first_boot_began, ..Self::default() };
        journal.save().map(|()| journal)
    }

    pub fn stored() -> Result<Option<Self>> {
        // Only a power cut garbles the file, and a new boot follows that anyway.
        Ok(state::JOURNAL.read()?.and_then(|text| serde_json::from_str(&text).ok()))
    }

    /// In seconds since the epoch. A builder that was rebooted still has what it wrote before.
    pub fn first_boot_began(&self) -> i64 {
        self.first_boot_began
    }

    /// How many leading steps have succeeded as they are now written. Later ones are forgotten.
    pub fn resume(&mut self, steps: &[Step]) -> usize {
        let pairs = self.finished.iter().zip(steps);
        let count = pairs.take_while(|(finished, step)| finished.digest == digest(step)).count();
        self.finished.truncate(count);
        count
    }

    /// Only the first counts: by a second try, a step may have moved the branch.
    pub fn record_checkout(
        &mut self,
        commit: Option<String>,
        took: Option<Duration>,
    ) -> Result<()> {
        let timing = took.map(|took| timing("checkout", took));
        self.checkout.get_or_insert(Checkout { commit, timing });
        self.save()
    }

    pub fn record(&mut self, step: &Step, took: Duration) -> Result<()> {
        self.finished.push(Finished { digest: digest(step), timing: timing(&step.name, took) });
        self.save()
    }

    pub fn record_dropped(&mut self, paths: impl Iterator<Item = String>) -> Result<()> {
        for path in paths.take(MAX_DROPPED) {
            let path =
                path[..path.floor_char_boundary(MAX_PATH_BYTES)].replace(char::is_control, "?");
            if !self.dropped.contains(&path) {
                self.dropped.push(path);
            }
        }
        self.dropped.truncate(MAX_DROPPED);
        self.save()
    }

    pub fn timings(&self) -> Vec<Timing> {
        let checkout = self.checkout.iter().flat_map(|checkout| &checkout.timing);
        checkout.chain(self.finished.iter().map(|step| &step.timing)).cloned().collect()
    }

    pub fn provenance(&self) -> Provenance {
        let commit = self.checkout.as_ref().and_then(|checkout| checkout.commit.clone());
        Provenance {
            commit,
            steps: self.timings(),
            checks: Vec::new(),
            dropped: self.dropped.clone(),
        }
    }

    fn save(&self) -> Result<()> {
        state::JOURNAL.replace(serde_json::to_vec(self)?)
    }
}

fn timing(name: &str, took: Duration) -> Timing {
    Timing { name: name.to_owned(), millis: u64::try_from(took.as_millis()).unwrap_or(u64::MAX) }
}

fn digest(step: &Step) -> String {
    let hash = Sha256::new().chain_update(&step.name).chain_update([0]).chain_update(&step.run);
    hex::encode(hash.finalize())
}
