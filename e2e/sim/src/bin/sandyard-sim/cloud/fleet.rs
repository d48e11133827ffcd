//! The records of every account, and the ways to find them.

use std::collections::{BTreeMap, HashMap};
use std::slice;

use sandyard_sim::VmState;

use super::{Error, Index, Result, Session, Snapshot, Vm};

/// Names and lists are confined to a project, and ids to a team.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Account {
    pub team: String,
    pub project: String,
}

#[derive(Default)]
pub struct Project {
    /// VMs, labelled with their tags as `key:value`.
    pub by_name: Index,
    /// The same, oldest first.
    pub by_age: Index,
    /// Oldest first, labelled with their VM's name.
    pub sessions: Index,
    /// Likewise.
    pub snapshots: Index,
}

#[derive(Default)]
pub struct Fleet {
    vms: BTreeMap<String, Vm>,
    snapshots: BTreeMap<String, Snapshot>,
    /// For each session, its VM and its place there.
    sessions: HashMap<String, (String, usize)>,
    projects: HashMap<Account, Project>,
}

impl Fleet {
    pub fn vms(&self) -> impl Iterator<Item = &Vm> {
        self.vms.values()
    }

    pub fn snapshots(&self) -> impl Iterator<Item = &Snapshot> {
        self.snapshots.values()
    }

    /// Absent until its first VM.
    pub fn project(&self, account: &Account) -> Option<&Project> {
        self.projects.get(account)
    }

    pub fn vm(&self, id: &str) -> Result<&Vm> {
        self.vms.get(id).ok_or(Error::NotFound("sandbox"))
    }

    pub fn vm_mut(&mut self, id: &str) -> Result<&mut Vm> {
        self.vms.get_mut(id).ok_or(Error::NotFound("sandbox"))
    }

    pub fn named(&self, account: &Account, name: &str) -> Result<&Vm> {
        let id = self.project(account).and_then(|project| project.by_name.get(name));
        self.vm(id.ok_or(Error::NotFound("sandbox"))?)
    }

    pub fn session(&self, team: &str, id: &str) -> Result<(&Vm, &Session)> {
        let found = self.sessions.get(id).map(|(vm, place)| (&self.vms[vm], *place));
        let (vm, place) =
            found.filter(|(vm, _)| vm.account.team == team).ok_or(Error::NotFound("session"))?;
        Ok((vm, &vm.sessions[place]))
    }

    /// The VM of a session that runs, which is therefore its latest.
    pub fn running(&self, team: &str, session: &str) -> Result<&Vm> {
        let (vm, session) = self.session(team, session)?;
        match session.state {
            VmState::Running => Ok(vm),
            state => Err(Error::NotRunning(state)),
        }
    }

    pub fn snapshot(&self, team: &str, id: &str) -> Result<&Snapshot> {
        let snapshot = self.snapshots.get(id).filter(|snapshot| snapshot.account.team == team);
        snapshot.ok_or(Error::NotFound("snapshot"))
    }

    pub(super) fn snapshot_mut(&mut self, id: &str) -> &mut Snapshot {
        self.snapshots.get_mut(id).expect("the records of snapshots are never removed")
    }

    pub(super) fn add_snapshot(&mut self, snapshot: Snapshot) {
        let project = self.projects.entry(snapshot.account.clone()).or_default();
        project.snapshots.insert(&snapshot.id, &snapshot.id, slice::from_ref(&snapshot.vm_name));
        self.snapshots.insert(snapshot.id.clone(), snapshot);
    }

    /// To change a VM's tags or sessions, take it out and put it back.
    pub(super) fn put(&mut self, vm: Vm) {
        let project = self.projects.entry(vm.account.clone()).or_default();
        let labels = vm.labels();
        project.by_name.insert(&vm.name, &vm.id, &labels);
        project.by_age.insert(&vm.id, &vm.id, &labels);
        for (place, session) in vm.sessions.iter().enumerate() {
            project.sessions.insert(&session.id, &session.id, slice::from_ref(&vm.name));
            self.sessions.insert(session.id.clone(), (vm.id.clone(), place));
        }
        self.vms.insert(vm.id.clone(), vm);
    }

    pub(super) fn take(&mut self, id: &str) -> Result<Vm> {
        let vm = self.vms.remove(id).ok_or(Error::NotFound("sandbox"))?;
        let project = self.projects.entry(vm.account.clone()).or_default();
        let labels = vm.labels();
        project.by_name.remove(&vm.name, &labels);
        project.by_age.remove(&vm.id, &labels);
        for session in &vm.sessions {
            project.sessions.remove(&session.id, slice::from_ref(&vm.name));
            self.sessions.remove(&session.id);
        }
        Ok(vm)
    }
}
