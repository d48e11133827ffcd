//! What this boot has done so far, kept on disk so that a restarted agent does not do it again.

use anyhow::Result;
use rustix::time::{ClockId, clock_gettime};
use sandyard_protocol::boot::{Config, Step};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::state;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Journal {
    vm: String,
    boot: String,
    first_boot_began: i64,
    /// A digest of each step that has succeeded, in order.
    finished: Vec<String>,
}

impl Journal {
    /// Calls `on_new_boot` first, unless this boot already has a journal.
    pub fn open(config: &Config, on_new_boot: impl FnOnce()) -> Result<Self> {
        // Only a power cut garbles the file, and a new boot follows that anyway.
        let stored = state::JOURNAL.read()?.and_then(|text| serde_json::from_str(&text).ok());
        let first_boot_began = match stored.filter(|stored: &Self| stored.vm == config.vm) {
            Some(stored) if stored.boot == config.boot => return Ok(stored),
            Some(stored) => stored.first_boot_began,
            // Files get their times from this clock, which lags the precise one.
            None => clock_gettime(ClockId::RealtimeCoarse).tv_sec,
        };
        on_new_boot();
        let (vm, boot) = (config.vm.clone(), config.boot.clone());
        let journal = Self { vm, boot, first_boot_began, finished: Vec::new() };
        journal.save().map(|()| journal)
    }

    /// In seconds since the epoch. A builder that was rebooted still has what it wrote before.
    pub fn first_boot_began(&self) -> i64 {
        self.first_boot_began
    }

    /// How many leading steps have succeeded as they are now written. Later ones are forgotten.
    pub fn resume(&mut self, steps: &[Step]) -> usize {
        let pairs = self.finished.iter().zip(steps);
        let count = pairs.take_while(|(finished, step)| **finished == digest(step)).count();
        self.finished.truncate(count);
        count
    }

    pub fn record(&mut self, step: &Step) -> Result<()> {
        self.finished.push(digest(step));
        self.save()
    }

    fn save(&self) -> Result<()> {
        state::JOURNAL.replace(serde_json::to_vec(self)?)
    }
}

fn digest(step: &Step) -> String {
    let hash = Sha256::new().chain_update(&step.name).chain_update([0]).chain_update(&step.run);
    hex::encode(hash.finalize())
}
