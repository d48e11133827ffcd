//! Stopping and deleting VMs. A stop goes on long after it has been answered.

use std::sync::Arc;
use std::time::Duration;

use sandyard_sim::{StopOrder, Switches, VmState};

use super::clock::{self, pause};
use super::snapshot::Content;
use super::{Cloud, Fleet, Locked, Result, Vm};
use crate::guest::Disk;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// Takes a snapshot if the VM is persistent.
    Plain,
    /// Takes one in any case. An expiration of zero means never.
    Snapshot { expiration: Option<Duration> },
}

impl Locked {
    /// Begins to end the VM's session, if that runs or is paused.
    pub fn stop(&mut self, id: &str, stop: Stop) {
        let cloud = self.cloud;
        let Ok(vm) = self.vm_mut(id) else { return };
        let session = vm.session_mut();
        if !matches!(session.state, VmState::Running | VmState::Paused) {
            return;
        }
        let now = clock::now();
        session.state = if stop == Stop::Plain { VmState::Stopping } else { VmState::Snapshotting };
        session.stop_requested_at = Some(now);
        session.updated_at = now;
        vm.updated_at = now;
        vm.boot.timer = None;

        let switches = cloud.switches();
        let keep = (vm.spec.persistent || stop != Stop::Plain) && !switches.never_snapshot;
        let disk = keep.then(|| vm.boot.disk.clone());
        let (id, guest) = (id.to_owned(), vm.boot.guest.clone());
        let settle = vm.boot.settled.clone().drop_guard();
        tokio::spawn(async move {
            let _settle = settle;
            guest.halt().await;
            // The only failure is that the VM was deleted meanwhile.
            let _ = cloud.finish_stop(&id, stop, disk, &switches).await;
        });
    }

    /// The name is free at once. The caller must halt the guest.
    pub fn delete(&mut self, id: &str, delete_orphan_snapshots: bool) -> Result<Vm> {
        let mut vm = self.take(id)?;
        mark_stopped(&mut vm);
        let (cloud, held) = (self.cloud, std::mem::take(&mut vm.snapshots));
        let delay = cloud.switches().stop_delay;
        if delay.is_zero() || !delete_orphan_snapshots {
            self.release(&held, delete_orphan_snapshots);
        } else {
            tokio::spawn(async move {
                pause(delay).await;
                cloud.lock().release(&held, true);
            });
        }
        Ok(vm)
    }
}

impl Cloud {
    async fn finish_stop(
        &'static self,
        id: &str,
        stop: Stop,
        disk: Option<Arc<Disk>>,
        switches: &Switches,
    ) -> Result<()> {
        let content = match disk {
            Some(_) if switches.fail_snapshots => Some(Content::Failed),
            Some(disk) => Some(self.capture(disk).await),
            None => None,
        };
        let publish = |fleet: &mut Locked| content.map_or(Ok(()), |c| fleet.publish(id, stop, c));
        let stopped = |fleet: &mut Fleet| fleet.vm_mut(id).map(mark_stopped);

        pause(switches.stop_delay).await;
        match switches.stop_order {
            StopOrder::Together => {
                let mut fleet = self.lock();
                publish(&mut fleet)?;
                stopped(&mut fleet)
            }
            StopOrder::StatusFirst => {
                stopped(&mut self.lock())?;
                pause(switches.stop_delay).await;
                publish(&mut self.lock())
            }
            StopOrder::SnapshotFirst => {
                publish(&mut self.lock())?;
                pause(switches.stop_delay).await;
                stopped(&mut self.lock())
            }
        }
    }

    pub(super) async fn capture(&self, disk: Arc<Disk>) -> Content {
        let copy = self.host.disk();
        match copy.fill(Some(disk)).await {
            Ok(()) => Content::Disk(copy),
            Err(error) => {
                eprintln!("a snapshot failed: {error:#}");
                Content::Failed
            }
        }
    }
}

fn mark_stopped(vm: &mut Vm) {
    let now = clock::now();
    vm.updated_at = now;
    let session = vm.session_mut();
    session.state = VmState::Stopped;
    session.updated_at = now;
    session.stopped_at.get_or_insert(now);
}
