//! vCPU-seconds, added up at each change so that they do not depend on when a scrape comes.

use std::collections::HashMap;
use std::time::Instant;

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use sandyard_api::Workspace;
use sandyard_api::record::VmState;

use super::By;
use crate::cluster::{Change, Stored};
use crate::context::Context;

/// By namespace and Environment.
#[derive(Default)]
pub struct Usage(Mutex<HashMap<(String, String), Tally>>);

struct Tally {
    millicpus: u64,
    seconds: f64,
    as_of: Instant,
}

impl Tally {
    fn catch_up(&mut self) {
        let since = std::mem::replace(&mut self.as_of, Instant::now());
        self.seconds += (self.as_of - since).as_secs_f64() * self.millicpus as f64 / 1000.0;
    }
}

impl Usage {
    pub fn note(&self, change: &Change<Workspace>) {
        for (side, sign) in [(&change.before, -1), (&change.after, 1)] {
            let Some(workspace) = side else { continue };
            let Some(millicpus) = running_millicpus(workspace) else { continue };
            let key = (workspace.ns().to_owned(), workspace.spec.environment_ref.name.clone());
            let mut tallies = self.0.lock();
            let new = Tally { millicpus: 0, seconds: 0.0, as_of: Instant::now() };
            let tally = tallies.entry(key).or_insert(new);
            tally.catch_up();
            tally.millicpus = tally.millicpus.saturating_add_signed(sign * millicpus as i64);
        }
    }

    /// An Environment that is gone is reported one last time.
    pub(super) fn read(&self, cx: &Context) -> By<2, Counter<f64>> {
        let counters = By::<2, Counter<f64>>::default();
        self.0.lock().retain(|(tenant, environment), tally| {
            tally.catch_up();
            let labels = [("tenant", tenant.clone()), ("environment", environment.clone())];
            counters.get_or_create(&labels).inc_by(tally.seconds);
            tally.millicpus > 0 || cx.environments.get(tenant, environment).is_some()
        });
        counters
    }
}

fn running_millicpus(workspace: &Workspace) -> Option<u64> {
    let vm = crate::workspace::record(workspace)?;
    (vm.state? != VmState::Stopped).then_some(vm.cpu.as_ref()?.millis())
}
