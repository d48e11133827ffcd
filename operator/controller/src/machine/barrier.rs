//! The stop barrier. A vendor's stop can answer before its snapshot exists, and a fork made in
//! between gets an old disk with no error. So a golden counts as sealed only when it is stopped
//! and its current snapshot is a new, whole one, taken at the end of the boot that built it.

use jiff::Timestamp;
use sandyard_api::record::{Barrier, VmRecord};
use sandyard_providers::{Snapshot, State, Vm};

use super::decide::{Effect, Goal, Look, Read, Step, fail, settled, wait};
use super::{Activity, explain};

/// Noted before the stop and never again: after a crash, the new snapshot could pass for the old.
pub fn raise(goal: &Goal, vm: &Vm, previous_snapshot: Option<String>, now: Timestamp) -> Step {
    Step::RaiseBarrier(Barrier {
        boot: vm.boot.clone().unwrap_or_default(),
        previous_snapshot,
        // Another replica's clock may have set the one.
        since: now.max(goal.wanted_since),
    })
}

pub fn decide(
    goal: &Goal,
    record: &VmRecord,
    barrier: &Barrier,
    vm: &Vm,
    snapshot: &Look<Snapshot>,
    now: Timestamp,
) -> Step {
    let same_boot = vm.boot.as_ref() == Some(&barrier.boot);
    if record.snapshot.is_some() {
        // Its next stop would replace the snapshot that was verified.
        let untouched = same_boot && vm.state == State::Stopped;
        return if untouched { settled() } else { fail(explain::golden_woken()) };
    }
    // Time for which no operator was there to send the stop does not count.
    let overdue = now > barrier.since.max(goal.operator_started) + goal.snapshot_timeout;
    match (vm.state, snapshot) {
        _ if !same_boot => fail(explain::interrupted()),
        (State::Stopped, Look::NotYet) => Step::Read(Read::Snapshot),
        (State::Stopped, Look::Found(snapshot)) if passes(barrier, snapshot) => {
            Step::Sealed(snapshot.id.clone())
        }
        _ if overdue => fail(explain::snapshot_timed_out(goal.snapshot_timeout)),
        (State::Running | State::Paused, _) => Step::Act(Effect::Stop),
        _ => wait(Activity::Snapshotting),
    }
}

fn passes(barrier: &Barrier, snapshot: &Snapshot) -> bool {
    snapshot.usable
        && snapshot.boot == barrier.boot
        && Some(&snapshot.id) != barrier.previous_snapshot.as_ref()
}
