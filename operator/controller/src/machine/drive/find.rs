//! Tells which VM is the subject's, and clears away those that merely share its name.

use sandyard_api::record::VmRecord;
use sandyard_providers::{ErrorKind, State, Vm};

use super::{Driver, Taken};
use crate::inventory::{Account, Entry};
use crate::machine::{Activity, Aim, Identity};

/// Only once the choice between them is on record.
pub fn twin(account: &Account, identity: &Identity<'_>, record: &VmRecord) -> Option<String> {
    let chosen = record.id.as_ref()?;
    let is_twin = |entry: &Entry| {
        entry.id != *chosen
            && entry.state == State::Running
            && entry.name.as_deref() == Some(&identity.vm_name())
            && !account.inventory.is_spared(&entry.id)
    };
    account.inventory.owned_by(&identity.owner()).into_iter().find(is_twin).map(|entry| entry.id)
}

impl Driver<'_> {
    pub(super) async fn observe(&mut self) -> Taken {
        let id = self.vm_id();
        if self.taken.is_empty() {
            *self.doing.lock() = Activity::Observing;
        }
        let mut vm = self.check(self.account.vendor.observe(&id).await)?;
        let may_have_twins = self.goal.aim == Aim::Gone && !self.goal.vendor.unique_names;
        if vm.is_none() && may_have_twins && id != self.subject.identity.vm_name() {
            self.note_absent(&id);
            vm = self.check(self.account.vendor.observe(&self.subject.identity.vm_name()).await)?;
        }
        self.seen.foreign = vm.as_ref().is_some_and(|vm| !self.owns(vm));
        match vm.filter(|_| !self.seen.foreign) {
            Some(vm) => {
                if self.record.id.is_none() && vm.state != State::Unfinished {
                    self.adopt(&vm);
                }
                self.note_vm(vm);
            }
            None => self.note_absent(&id),
        }
        Ok(())
    }

    /// One that runs an agent has been served after all, as after a restore of etcd, and stays.
    pub(super) async fn delete_twin(&mut self) -> Taken {
        let Some(id) = self.seen.twin.take() else { return Ok(()) };
        let twin = self.check(self.account.vendor.observe(&id).await)?;
        if let Some(twin) = twin {
            if !self.owns(&twin) || twin.state != State::Running {
                return Ok(());
            }
            let was_served = match self.cx.agents.runs_in(&*self.account.vendor, &twin).await {
                // Nothing can be run in it, so no agent was.
                Err(error) if error.kind == ErrorKind::Unsupported => false,
                runs => self.check(runs)?,
            };
            if was_served {
                self.account.inventory.spare(id);
                return Ok(());
            }
            self.check(self.account.vendor.delete(&id).await)?;
        }
        self.account.inventory.note(&self.subject.identity.owner(), &id, None);
        Ok(())
    }

    /// Before it can have tags, the name that nobody else could guess is the proof.
    fn owns(&self, vm: &Vm) -> bool {
        let identity = &self.subject.identity;
        match (vm.state, &vm.tags) {
            (State::Unfinished, _) => vm.name() == identity.vm_name(),
            (_, tags) => tags.as_ref().is_some_and(|tags| identity.is_named_by(tags, self.account)),
        }
    }

    pub(super) fn vm_id(&self) -> String {
        let known = self.record.id.as_ref().or(self.seen.listed.as_ref().map(|listed| &listed.id));
        known.cloned().unwrap_or_else(|| self.subject.identity.vm_name())
    }
}
