//! Whether anybody is using the VM, which the operator asks before it lets one sleep.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::Mutex;
use sandyard_protocol::Activity;

#[derive(Clone)]
pub struct Tracker(Arc<Mutex<State>>);

struct State {
    holds: usize,
    last_release: Instant,
}

/// The VM is in use for as long as one of these exists.
#[must_use]
pub struct Hold(Tracker);

impl Tracker {
    pub fn new() -> Self {
        Self(Arc::new(Mutex::new(State { holds: 0, last_release: Instant::now() })))
    }

    pub fn hold(&self) -> Hold {
        self.0.lock().holds += 1;
        Hold(self.clone())
    }

    pub fn activity(&self) -> Activity {
        let state = self.0.lock();
        let idle_ms = u64::try_from(state.last_release.elapsed().as_millis()).unwrap_or(u64::MAX);
        Activity { idle_ms: if state.holds > 0 { 0 } else { idle_ms.max(1) } }
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut state = self.0.0.lock();
        state.holds -= 1;
        state.last_release = Instant::now();
    }
}
