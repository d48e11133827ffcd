//! Snapshots, and who refers to them.

use std::sync::Arc;
use std::time::Duration;

use sandyard_sim::{SnapshotStatus, VmState};

use super::clock::{self, Millis};
use super::{Account, Cloud, Error, Fleet, Locked, Result, Stop, Vm};
use crate::guest::Disk;

pub struct Snapshot {
    pub id: String,
    pub account: Account,
    pub vm_name: String,
    pub session: String,
    pub parent: Option<String>,
    pub image: String,
    pub region: String,
    /// Asked for, and not the by-product of a stop.
    pub manual: bool,
    /// How many processes were in the memory that it holds. Those who start from it get its disk only.
    pub processes: usize,
    pub created_at: Millis,
    pub last_used_at: Millis,
    lifetime: Option<Duration>,
    content: Content,
    /// How many VMs refer to it.
    holders: usize,
}

pub(super) enum Content {
    Disk(Arc<Disk>),
    Failed,
    Deleted,
}

impl Snapshot {
    fn new(id: String, vm: &Vm, content: Content) -> Self {
        let (session, now) = (vm.session(), clock::now());
        Self {
            id,
            account: vm.account.clone(),
            vm_name: vm.name.clone(),
            session: session.id.clone(),
            parent: session.source_snapshot.clone(),
            image: session.spec.image.clone(),
            region: session.spec.region.clone(),
            manual: true,
            processes: 0,
            created_at: now,
            last_used_at: now,
            lifetime: None,
            content,
            holders: 0,
        }
    }

    pub fn expires_at(&self) -> Option<Millis> {
        self.lifetime.map(|lifetime| self.last_used_at.saturating_add(clock::millis(lifetime)))
    }

    pub fn status(&self) -> SnapshotStatus {
        match self.content {
            _ if self.disk().is_some() => SnapshotStatus::Created,
            Content::Failed => SnapshotStatus::Failed,
            Content::Disk(_) | Content::Deleted => SnapshotStatus::Deleted,
        }
    }

    /// Absent if nothing can start from it.
    pub fn disk(&self) -> Option<&Arc<Disk>> {
        let Content::Disk(disk) = &self.content else { return None };
        self.expires_at().is_none_or(|end| clock::now() < end).then_some(disk)
    }

    pub(super) fn instants(&mut self) -> impl Iterator<Item = &mut Millis> {
        [&mut self.created_at, &mut self.last_used_at].into_iter()
    }
}

impl Fleet {
    /// Deletes it even if VMs refer to it, which can then never resume.
    pub fn delete_snapshot(&mut self, team: &str, id: &str) -> Result<()> {
        if self.snapshot(team, id)?.status() == SnapshotStatus::Deleted {
            return Err(Error::NotFound("snapshot"));
        }
        self.snapshot_mut(id).content = Content::Deleted;
        Ok(())
    }

    /// Makes it what the VM's next session starts from.
    pub fn make_current(&mut self, id: &str, snapshot: &str) -> Result<()> {
        let vm = self.vm_mut(id)?;
        vm.current_snapshot = Some(snapshot.to_owned());
        vm.updated_at = clock::now();
        if !vm.snapshots.iter().any(|held| held == snapshot) {
            vm.snapshots.push(snapshot.to_owned());
            self.snapshot_mut(snapshot).holders += 1;
        }
        Ok(())
    }

    /// One VM no longer refers to these. Those that another does are spared.
    pub(super) fn release(&mut self, snapshots: &[String], delete_orphans: bool) {
        for id in snapshots {
            let snapshot = self.snapshot_mut(id);
            snapshot.holders -= 1;
            if delete_orphans && snapshot.holders == 0 {
                snapshot.content = Content::Deleted;
            }
        }
    }
}

impl Locked {
    /// Makes the outcome of the latest session the VM's current snapshot, and evicts old ones.
    pub(super) fn publish(&mut self, id: &str, stop: Stop, content: Content) -> Result<()> {
        let snapshot = self.cloud.new_id(self.cloud.ids.snapshot);
        let now = clock::now();
        let vm = self.vm_mut(id)?;
        vm.session_mut().snapshot = Some(snapshot.clone());
        vm.session_mut().snapshotted_at = Some(now);
        // A failure must not push out the last good snapshot.
        let retention = vm.spec.retention.filter(|_| matches!(content, Content::Disk(_)));
        let lifetime = match stop {
            Stop::Snapshot { expiration: Some(asked) } => Some(asked).filter(|d| !d.is_zero()),
            _ => vm.spec.snapshot_lifetime(),
        };
        let manual = stop != Stop::Plain;
        let record = Snapshot { manual, lifetime, ..Snapshot::new(snapshot.clone(), vm, content) };
        self.add_snapshot(record);
        self.make_current(id, &snapshot)?;

        if let Some(retention) = retention {
            let held = &mut self.vm_mut(id)?.snapshots;
            let evicted: Vec<_> =
                held.drain(..held.len().saturating_sub(retention.count)).collect();
            self.release(&evicted, retention.delete_evicted);
        }
        Ok(())
    }
}

impl Cloud {
    /// Takes a snapshot of a VM that runs or is paused, and lets it go on. The snapshot lasts until
    /// it is deleted by its id.
    pub async fn snapshot_live(&'static self, id: &str, with_memory: bool) -> Result<String> {
        let (guest, disk) = {
            let fleet = self.lock();
            let vm = fleet.vm(id)?;
            match vm.session().state {
                VmState::Running | VmState::Paused => (vm.boot.guest.clone(), vm.boot.disk.clone()),
                state => return Err(Error::NotRunning(state)),
            }
        };
        let processes = guest.started().await?.processes().await.map_err(anyhow::Error::from)?;
        let content = match self.switches().fail_snapshots {
            true => Content::Failed,
            false => self.capture(disk).await,
        };
        let (snapshot, mut fleet) = (self.new_id(self.ids.snapshot), self.lock());
        let record = Snapshot {
            processes: if with_memory { processes } else { 0 },
            holders: 1,
            ..Snapshot::new(snapshot.clone(), fleet.vm(id)?, content)
        };
        fleet.add_snapshot(record);
        Ok(snapshot)
    }
}
