//! Pausing, which keeps a VM's memory and its session.

use sandyard_sim::VmState;
use tokio::task::JoinHandle;

use super::{Cloud, Error, Locked, Result, clock};

impl Locked {
    /// It counts as paused at once. The task ends when its processes are frozen.
    pub fn pause(&mut self, id: &str) -> Result<JoinHandle<()>> {
        let cloud = self.cloud;
        let vm = self.vm_mut(id)?;
        let session = vm.session_mut();
        if session.state != VmState::Running {
            return Err(Error::NotRunning(session.state));
        }
        (session.state, session.updated_at) = (VmState::Paused, clock::now());
        vm.boot.timer = None;
        let id = id.to_owned();
        Ok(tokio::spawn(async move { drop(cloud.freeze_if_paused(&id).await) }))
    }
}

impl Cloud {
    /// Returns whether it was paused. Its session's time counts afresh.
    pub async fn thaw(&'static self, id: &str) -> Result<bool> {
        {
            let mut fleet = self.lock();
            let session = fleet.vm_mut(id)?.session_mut();
            if session.state != VmState::Paused {
                return Ok(false);
            }
            session.state = VmState::Running;
            (session.started_at, session.updated_at) = (clock::now(), clock::now());
            fleet.watch_deadline(id);
        }
        self.freeze_if_paused(id).await.map(|()| true)
    }

    /// Brings the guest into line with the record, which may change again meanwhile.
    async fn freeze_if_paused(&'static self, id: &str) -> Result<()> {
        let is_paused = || Result::Ok(self.lock().vm(id)?.session().state == VmState::Paused);
        let guest = self.lock().vm(id)?.boot.guest.clone();
        let guest = guest.started().await?;
        loop {
            let frozen = is_paused()?;
            // It fails only if the guest has ended.
            guest.freeze(frozen).await.ok();
            if is_paused()? == frozen {
                return Ok(());
            }
        }
    }
}
