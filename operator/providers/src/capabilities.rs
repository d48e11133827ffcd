//! What a vendor can do. Controllers ask this, and never for the vendor's name.

use std::time::Duration;

use crate::{Error, ErrorKind, Result};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Capabilities {
    /// [`Provider::snapshots`](crate::Provider::snapshots) is there, so goldens can be built and forked.
    pub snapshots: bool,
    /// A running VM stops by itself when its lease ends.
    pub leases: bool,
    /// How far ahead a lease can end, if that is not hours.
    pub longest_lease: Option<Duration>,
    /// A VM's address outlives a stop.
    pub stable_url: bool,
    /// Every port asked for is published, so a browser can reach previews.
    pub previews: bool,
    /// The vendor's own daemons listen there and can run anything, so no preview may lead to one.
    pub reserved_ports: &'static [u16],
    /// A VM has no address but the one that [`open_route`](crate::Provider::open_route) gives it.
    pub expiring_url: bool,
    /// A VM can be asked for in a region.
    pub regions: bool,
    /// The firewall can hold a VM to a list of hosts, or to none.
    pub egress_lists: bool,
    /// The firewall can add a credential to a VM's requests.
    pub brokering: bool,
    /// A stop may lose every file outside `/workspace`.
    pub keeps_only_workspace: bool,
    /// A VM can sleep with its memory kept.
    pub pause: bool,
    /// That is the vendor's own way of sleeping.
    pub pauses_by_default: bool,
    /// A paused VM can be left to wake when a request reaches it.
    pub wake_on_traffic: bool,
    /// A second create under one name is refused. Otherwise it makes a twin.
    pub unique_names: bool,
    /// The vendor tells a VM's boots apart. Otherwise the caller fills in [`Vm::boot`](crate::Vm::boot).
    pub boot_ids: bool,
}

/// How a VM is put to sleep.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Sleep {
    #[default]
    Stop,
    Pause,
    PauseUntilTraffic,
}

impl Capabilities {
    /// For a VM that exists already, and has to sleep somehow.
    pub fn nearest_sleep(&self, asked: Sleep) -> Sleep {
        [asked, asked.min(Sleep::Pause)]
            .into_iter()
            .find(|sleep| self.admit_sleep(*sleep).is_ok())
            .unwrap_or_default()
    }

    pub fn admit_ports(&self, ports: impl IntoIterator<Item = u16>) -> Result<()> {
        ports.into_iter().find(|port| self.reserved_ports.contains(port)).map_or(Ok(()), |port| {
            Err(Error::new(ErrorKind::Unsupported, format!("it keeps port {port} for itself")))
        })
    }

    pub fn admit_sleep(&self, sleep: Sleep) -> Result<()> {
        let lack = match sleep {
            Sleep::PauseUntilTraffic if !self.wake_on_traffic => "it cannot wake a VM on traffic",
            Sleep::Pause if !self.pause => "it cannot pause a VM, so sleepMode has to be Stop",
            _ => return Ok(()),
        };
        Err(Error::new(ErrorKind::Unsupported, lack))
    }
}
