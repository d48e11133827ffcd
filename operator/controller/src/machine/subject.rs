//! Which VM the machine is to drive, and what it is made from.

use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::common::Resources;
use sandyard_api::conditions::Verdict;
use sandyard_api::units::Quantity;
use sandyard_protocol::launch::{PORT, PREVIEW_PORTS};
use sandyard_providers::{Launch, Network, Role, Size, Sleep, Source, Tags};

use super::{Aim, OnDemand, vendor_trouble};
use crate::bootstrap::BootSpec;
use crate::cluster::Stored;
use crate::fingerprint::fingerprint;
use crate::inventory::{Account, Entry, Owner};

pub struct Subject<'a> {
    pub aim: Aim,
    pub on_demand: Option<OnDemand>,
    pub sleep: Sleep,
    pub identity: Identity<'a>,
    /// The inventory's word on this VM, or on one that the owner might take back.
    pub listed: Option<Entry>,
    /// These two are needed only to create and to boot. A VM can be stopped or deleted without them.
    pub blueprint: Result<Blueprint, Verdict>,
    pub boot: Result<BootSpec<'a>, Verdict>,
    /// From when the owner has had this aim, and so may have been sending creates.
    pub wanted_since: Timestamp,
    /// How long a boot may take.
    pub time_limit: Option<Duration>,
}

#[derive(Clone, Copy)]
pub struct Identity<'a> {
    pub namespace: &'a str,
    pub name: &'a str,
    /// Also the audience of the VM's tokens, so that those for an earlier object open nothing.
    pub uid: &'a str,
    pub role: Role,
    pub number: u32,
    /// Tells the VMs of one revision apart.
    pub region: Option<&'a str>,
}

impl<'a> Identity<'a> {
    pub fn new(owner: &'a impl Stored, role: Role, number: u32) -> Self {
        Self {
            namespace: owner.ns(),
            name: owner.name_str(),
            uid: owner.uid_str(),
            role,
            number,
            region: None,
        }
    }

    pub fn owner(&self) -> Owner {
        Owner::new(self.role, self.namespace, self.name)
    }

    /// Derived rather than stored, so that a create whose answer was lost is found again.
    pub fn vm_name(&self) -> String {
        let prefix = match self.role {
            Role::Workspace => "ws",
            Role::Golden => "golden",
            Role::Trial => "trial",
        };
        format!("{prefix}-{}", fingerprint(&(self.uid, self.number, self.region)))
    }

    pub fn is_named_by(&self, tags: &Tags, account: &Account) -> bool {
        (&*tags.installation, &*tags.namespace, &*tags.name, tags.role)
            == (&*account.settings.installation, self.namespace, self.name, self.role)
    }

    /// Fails, with no call, if the vendor cannot make such a VM.
    pub fn launch(
        &self,
        account: &Account,
        blueprint: &Blueprint,
        network: Network,
        sleep: Sleep,
    ) -> Result<Launch, Verdict> {
        let origin = match &blueprint.source {
            Source::Fork { snapshot, .. } => Some(snapshot.clone()),
            Source::Image(_) | Source::Copy { .. } => blueprint.recipe.clone(),
        };
        let launch = Launch {
            name: self.vm_name(),
            tags: Tags {
                installation: account.settings.installation.clone(),
                namespace: self.namespace.to_owned(),
                name: self.name.to_owned(),
                role: self.role,
                number: self.number,
                origin,
            },
            source: blueprint.source.clone(),
            size: blueprint.size,
            region: blueprint.region.clone(),
            network,
            ports: match self.role {
                Role::Workspace | Role::Trial => [&[PORT][..], &PREVIEW_PORTS].concat(),
                Role::Golden => vec![PORT],
            },
            lease: blueprint.lease,
            sleep,
        };
        let vendor = &account.vendor;
        let admitted = vendor.capabilities().admit_sleep(sleep).and(vendor.admit(&launch));
        admitted.map_err(|refusal| vendor_trouble(&account.provider, &refusal))?;
        Ok(launch)
    }
}

#[derive(Clone, Debug)]
pub struct Blueprint {
    pub source: Source,
    pub size: Size,
    pub region: Option<String>,
    pub lease: Duration,
    /// For a builder, the fingerprint by which a rebuilt cluster knows its golden again.
    pub recipe: Option<String>,
}

pub fn size(resources: Option<&Resources>) -> Size {
    Size {
        millicpus: resources.and_then(|resources| resources.cpu.as_ref()).map(Quantity::millis),
        memory_bytes: resources
            .and_then(|resources| resources.memory.as_ref())
            .map(Quantity::whole),
    }
}
