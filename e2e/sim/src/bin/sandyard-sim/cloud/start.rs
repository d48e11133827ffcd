//! Creating, updating and resuming VMs.

use std::sync::Arc;

use sandyard_sim::VmState;
use tokio_util::sync::CancellationToken;

use super::vm::{Boot, Booting};
use super::{Account, Cloud, Error, Locked, Result, Session, Spec, Vm, clock};
use crate::firewall::Gateway;
use crate::guest::Disk;

/// The image that exists at every vendor.
const BASE_IMAGE: &str = "base";

/// What a new VM's disk is made from.
pub enum Source {
    Image,
    Snapshot(String),
}

impl Cloud {
    /// Every image has the same content, so all that can differ is whether it exists.
    pub fn check_image(&self, image: &str) -> Result<()> {
        let switches = self.switches();
        let is_it = |known: &str| known == image || image.strip_suffix(":latest") == Some(known);
        if switches.preparing_images.iter().any(|known| is_it(known)) {
            Err(Error::ImagePreparing)
        } else if is_it(BASE_IMAGE) || switches.images.iter().any(|known| is_it(known)) {
            Ok(())
        } else {
            Err(Error::NotFound("image"))
        }
    }

    /// Ends a pause, or waits out a stop and starts a session. Returns whether it was asleep.
    pub async fn resume(&'static self, id: &str) -> Result<bool> {
        if self.thaw(id).await? {
            return Ok(true);
        }
        let guest = loop {
            let settled = {
                let mut fleet = self.lock();
                let vm = fleet.vm(id)?;
                if vm.session().state == VmState::Running {
                    return Ok(false);
                }
                if vm.boot.settled.is_cancelled() {
                    break fleet.start_again(id)?;
                }
                vm.boot.settled.clone()
            };
            settled.cancelled().await;
        };
        guest.started().await.map(|_| true)
    }

    fn boot(&'static self, spec: Arc<Spec>, from: Option<(String, Arc<Disk>)>) -> (Session, Boot) {
        let switches = self.switches();
        let now = clock::now();
        let (source_snapshot, source) = from.unzip();
        let session = Session {
            id: self.new_id(self.ids.session),
            state: VmState::Running,
            firewall: spec.firewall.clone(),
            timeout: spec.timeout.min(switches.session_cap),
            spec: spec.clone(),
            source_snapshot,
            snapshot: None,
            started_at: now,
            updated_at: now,
            stop_requested_at: None,
            stopped_at: None,
            snapshotted_at: None,
        };
        let (disk, id) = (self.host.disk(), session.id.clone());
        let boot = Boot {
            disk: disk.clone(),
            commands: Vec::new(),
            settled: CancellationToken::new(),
            ready_at: now.saturating_add(clock::millis(switches.boot_delay)),
            timer: None,
            guest: Booting::new(async move {
                let (gateway, net_admin) = (Gateway::new(self, id)?, spec.boot_script.is_some());
                let guest =
                    self.host.boot(disk, source, &switches.host_ports, gateway, net_admin).await?;
                guest.make_dir(spec.cwd.clone(), true).await.map_err(anyhow::Error::from)?;
                if let Some(script) = &spec.boot_script {
                    guest.sh(script).await?;
                }
                Ok(Arc::new(guest))
            }),
        };
        (session, boot)
    }
}

impl Locked {
    /// Records a VM whose first session runs. Without a name it is given one.
    pub fn create(
        &mut self,
        account: Account,
        name: Option<String>,
        spec: Spec,
        source: Source,
    ) -> Result<&Vm> {
        let id = self.cloud.new_id("");
        let name = name.unwrap_or_else(|| format!("unnamed-{id}"));
        if self.named(&account, &name).is_ok() {
            return Err(Error::NameTaken(name));
        }
        let from = match source {
            Source::Snapshot(snapshot) if !self.cloud.switches().fork_from_bare_image => {
                Some(self.use_snapshot(&account, snapshot, &spec)?.ok_or(Error::SourceGone)?)
            }
            _ => None,
        };
        let routes = spec.ports.iter().map(|&port| self.cloud.open_route(&id, port));
        let routes = routes.collect::<Result<_>>()?;
        let spec = Arc::new(spec);
        let (session, boot) = self.cloud.boot(spec.clone(), from);
        let source_snapshot = session.source_snapshot.clone();
        self.put(Vm {
            id: id.clone(),
            name,
            account,
            spec,
            routes,
            created_at: session.started_at,
            updated_at: session.started_at,
            sessions: vec![session],
            boot,
            current_snapshot: None,
            snapshots: Vec::new(),
            asked: Vec::new(),
            extra: Default::default(),
        });
        if let Some(snapshot) = source_snapshot {
            self.make_current(&id, &snapshot)?;
        }
        self.watch_deadline(&id);
        self.vm(&id)
    }

    /// Ports, tags and snapshot settings change at once, and the rest with the next session.
    pub fn update(&mut self, id: &str, spec: Spec) -> Result<()> {
        let old = self.vm(id)?.spec.clone();
        let added = spec.ports.iter().filter(|port| !old.ports.contains(port));
        let added: Vec<_> =
            added.map(|&port| self.cloud.open_route(id, port)).collect::<Result<_>>()?;
        let mut vm = self.take(id)?;
        vm.routes.retain(|route| spec.ports.contains(&route.port));
        vm.routes.extend(added);
        vm.spec = Arc::new(spec);
        vm.updated_at = clock::now();
        self.put(vm);
        Ok(())
    }

    fn start_again(&mut self, id: &str) -> Result<Booting> {
        let vm = self.vm(id)?;
        let (account, spec) = (vm.account.clone(), vm.spec.clone());
        let snapshot = vm.current_snapshot.clone().ok_or(Error::Unresumable)?;
        let from = self.use_snapshot(&account, snapshot, &spec)?.ok_or(Error::Unresumable)?;
        let (session, boot) = self.cloud.boot(spec, Some(from));
        let guest = boot.guest.clone();
        let mut vm = self.take(id)?;
        vm.updated_at = session.started_at;
        vm.sessions.push(session);
        vm.boot = boot;
        self.put(vm);
        self.watch_deadline(id);
        Ok(guest)
    }

    /// Puts off the snapshot's expiry, and gives it with its disk unless it is gone.
    fn use_snapshot(
        &mut self,
        account: &Account,
        id: String,
        spec: &Spec,
    ) -> Result<Option<(String, Arc<Disk>)>> {
        let Ok(snapshot) = self.snapshot(&account.team, &id) else { return Ok(None) };
        let Some(disk) = snapshot.disk().cloned() else { return Ok(None) };
        if snapshot.region != spec.region {
            return Err(Error::WrongRegion(snapshot.region.clone()));
        }
        self.snapshot_mut(&id).last_used_at = clock::now();
        Ok(Some((id, disk)))
    }
}
