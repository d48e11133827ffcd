//! Keeps the record and the inventory true to what a run sees.

use std::time::Duration;

use jiff::{Timestamp, TimestampRound, Unit};
use sandyard_api::record::{Barrier, Standing, VmState};
use sandyard_api::units::Quantity;
use sandyard_protocol::boot::Report;
use sandyard_providers::{Role, State, Vm};

use super::{Driver, Notice, UNKNOWN_NETWORK};
use crate::inventory::Entry;
use crate::machine::decide::{Look, owes_stop, wanted_config};
use crate::machine::{Aim, complete, explain};

impl Driver<'_> {
    pub(super) fn adopt(&mut self, vm: &Vm) {
        let standing = if vm.name() != self.subject.identity.vm_name() {
            self.notices.push(Notice::TakenBack);
            Standing::TakenBack
        } else if self.record.unanswered_create.take().is_some() {
            Standing::Fresh
        } else {
            Standing::Found
        };
        self.claim(vm, standing);
        if self.subject.identity.role == Role::Workspace {
            self.record.network = Some(UNKNOWN_NETWORK.to_owned());
        }
    }

    pub(super) fn note_network(&mut self) {
        self.record.network = self.goal.network.clone().unwrap_or_default();
    }

    pub(super) fn note_barrier(&mut self, mut barrier: Barrier) {
        // It may have run unseen since its last snapshot, which must not pass for a new one.
        if self.goal.aim == Aim::Capture && !self.goal.vendor.boot_ids {
            barrier.boot = self.new_boot_id();
            self.record.boot = Some(barrier.boot.clone());
        }
        if self.goal.aim == Aim::Capture && self.vm().state == State::Running {
            self.record.restart = Some(barrier.boot.clone());
        }
        (self.record.barrier, self.record.snapshot) = (Some(barrier), None);
    }

    pub(super) fn claim(&mut self, vm: &Vm, standing: Standing) {
        self.record.id = Some(vm.id.clone());
        self.record.standing = Some(standing);
    }

    pub(super) fn note_new_boot(&mut self, vm: Vm) {
        self.note_vm(vm);
        // Nothing starts by itself, so there is no point in knocking.
        self.seen.agent = Look::Absent;
    }

    fn new_boot_id(&self) -> String {
        self.cx.now().to_string()
    }

    pub(super) fn note_vm(&mut self, mut vm: Vm) {
        let ended = matches!(vm.state, State::Stopping | State::Stopped | State::Paused);
        let woke = !ended && self.record.state == Some(VmState::Stopped);
        let listed = vm.tags.as_ref().map(|tags| Entry::new(&vm, tags));
        if ended && self.record.route.is_some() {
            self.record.url = None;
        }
        complete(&mut vm, self.record, &self.goal.vendor);
        // A vendor may have to boot a VM in order to take its snapshot.
        let awaits_snapshot = self.record.barrier.is_some() && self.record.snapshot.is_none();
        if !self.goal.vendor.boot_ids && (vm.boot.is_none() || (woke && !awaits_snapshot)) {
            vm.boot = Some(self.new_boot_id());
        }

        let record = &mut *self.record;
        if ended
            && record.state == Some(VmState::Running)
            && self.goal.aim == Aim::Serve
            && record.restart.is_none()
        {
            self.notices.push(Notice::StoppedAtVendor);
        }
        if woke || record.boot != vm.boot {
            record.since = Some(self.cx.now());
        }
        if ended || record.boot != vm.boot {
            (record.config, record.booted, record.state, record.active_at) =
                (None, false, None, None);
        }
        record.restart.take_if(|boot| vm.boot.as_ref() != Some(boot));
        record.state = Some(match vm.state {
            State::Running if record.state == Some(VmState::Running) => VmState::Running,
            State::Running if owes_stop(&self.goal, record) => VmState::Stopping,
            State::Running | State::Unfinished | State::Starting | State::Unknown => {
                VmState::Starting
            }
            State::Stopping => VmState::Stopping,
            State::Stopped | State::Paused => VmState::Stopped,
        });
        record.boot.clone_from(&vm.boot);
        record.url = vm.url().cloned();
        record.expires_at = vm.expires.map(to_the_hour);
        record.image.clone_from(&vm.image);
        record.region.clone_from(&vm.region);
        record.cpu = vm.size.millicpus.map(Quantity::from_millis);
        record.memory = vm.size.memory_bytes.map(Quantity::from_bytes);
        if let Some(tags) = &vm.tags {
            record.forked_from = tags.origin.clone().filter(|_| tags.role != Role::Golden);
            self.account.inventory.note(&self.subject.identity.owner(), &vm.id, listed);
        }
        self.seen.vm = Look::Found(vm);
    }

    pub(super) fn note_absent(&mut self, id: &str) {
        self.account.inventory.note(&self.subject.identity.owner(), id, None);
        (self.record.state, self.record.url) = (None, None);
        self.seen.vm = Look::Absent;
    }

    pub(super) fn note_report(&mut self, mut report: Report) {
        if let Report::Running { step } = &mut report {
            *step = explain::clause(step).to_owned();
        }
        self.seen.report = Some(report);
    }

    pub(super) fn note_idle(&mut self, idle: Duration) {
        self.seen.idle = Some(idle);
        let used_at = self.cx.now().checked_sub(idle).unwrap_or_default();
        // The same instant comes out a little later each time, which is not worth a write.
        if let Some(active_at) = self
            .record
            .active_at
            .as_mut()
            .filter(|known| used_at > **known + Duration::from_millis(500))
        {
            *active_at = used_at;
        }
    }

    pub(super) fn note_booted(&mut self) {
        self.record.booted = true;
        self.record.active_at = Some(self.cx.now());
        self.record.config = wanted_config(&self.goal, self.record).cloned();
        if self.goal.aim == Aim::Serve {
            self.record.standing = Some(Standing::Served);
        }
    }
}

/// A vendor may tell only how long is left, which comes out a little different each time.
fn to_the_hour(time: Timestamp) -> Timestamp {
    time.round(TimestampRound::new().smallest(Unit::Hour).mode(jiff::RoundMode::Floor))
        .unwrap_or(time)
}
