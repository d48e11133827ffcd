//! Time is real, because the operator's is. To skip ahead, a test moves one VM into the past.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use sandyard_sim::VmState;
use tokio_util::task::AbortOnDropHandle;

use super::{AtDeadline, Error, Locked, Result, Stop};

/// An instant, in milliseconds since the epoch.
pub type Millis = u64;

pub fn now() -> Millis {
    millis(SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default())
}

pub fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

/// Unlike `sleep`, it does not wait for the timer's next tick when there is nothing to wait for.
pub async fn pause(duration: Duration) {
    if !duration.is_zero() {
        tokio::time::sleep(duration).await;
    }
}

pub async fn pause_until(instant: Millis) {
    pause(Duration::from_millis(instant.saturating_sub(now()))).await;
}

impl Locked {
    /// Adds to the timeout of the VM's running session.
    pub fn extend(&mut self, id: &str, by: Duration) -> Result<()> {
        let cap = self.cloud.switches().session_cap;
        let session = self.vm_mut(id)?.session_mut();
        let timeout = session.timeout.saturating_add(by);
        if timeout > cap {
            return Err(Error::BeyondCap);
        }
        session.timeout = timeout;
        session.updated_at = now();
        self.watch_deadline(id);
        Ok(())
    }

    /// Has the VM's running session end this long from now, or at the plan's cap if that is sooner.
    pub fn lease(&mut self, id: &str, left: Duration) -> Result<()> {
        let cap = self.cloud.switches().session_cap;
        let session = self.vm_mut(id)?.session_mut();
        let spent = Duration::from_millis(now().saturating_sub(session.started_at));
        session.timeout = spent.saturating_add(left).min(cap);
        self.watch_deadline(id);
        Ok(())
    }

    pub fn age(&mut self, id: &str, by: Duration) {
        let Ok(vm) = self.fleet.vm_mut(id) else { return };
        let shift = |instant: &mut Millis| *instant = instant.saturating_sub(millis(by));
        vm.instants().for_each(shift);
        for held in vm.snapshots.clone() {
            self.snapshot_mut(&held).instants().for_each(shift);
        }
        self.watch_deadline(id);
    }

    /// Ends the VM's session if it is due, and otherwise looks again when it will be.
    pub(super) fn watch_deadline(&mut self, id: &str) {
        let cloud = self.cloud;
        let Ok(vm) = self.vm_mut(id) else { return };
        let at_deadline = vm.spec.at_deadline;
        if vm.session().state != VmState::Running || at_deadline == AtDeadline::Nothing {
            return;
        }
        let deadline = vm.session().deadline();
        if deadline <= now() {
            return match at_deadline {
                AtDeadline::Pause => drop(self.pause(id)),
                AtDeadline::Delete => {
                    let deleted = self.delete(id, true);
                    drop(deleted.map(|vm| tokio::spawn(vm.boot.guest.halt())));
                }
                AtDeadline::Stop | AtDeadline::Nothing => self.stop(id, Stop::Plain),
            };
        }
        let id = id.to_owned();
        vm.boot.timer = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            pause_until(deadline).await;
            cloud.lock().watch_deadline(&id);
        })));
    }
}
