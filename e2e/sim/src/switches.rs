//! Standing changes to how the vendor behaves.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::Internet;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Switches {
    /// How long a stop stays under way after the guest's processes have ended.
    #[serde(with = "humantime_serde")]
    pub stop_delay: Duration,
    pub stop_order: StopOrder,
    /// A stop's snapshot becomes the current one, but has failed and holds nothing.
    pub fail_snapshots: bool,
    /// A stop ends, but its snapshot never appears.
    pub never_snapshot: bool,
    /// How long a create takes to answer. The VM exists from the start.
    #[serde(with = "humantime_serde")]
    pub create_delay: Duration,
    /// The same for a fork, or a create from a snapshot.
    #[serde(with = "humantime_serde")]
    pub fork_delay: Duration,
    /// How long file and command calls block after a session starts, though it says it runs.
    #[serde(with = "humantime_serde")]
    pub boot_delay: Duration,
    /// Images that exist besides `base` and the vendor's default.
    pub images: Vec<String>,
    /// Images that were pushed but cannot be used yet.
    pub preparing_images: Vec<String>,
    /// Forks, and creates from a snapshot, ignore the snapshot and get an empty disk.
    pub fork_from_bare_image: bool,
    /// A missing snapshot is a 400 in place of a 410.
    pub unresumable_as_400: bool,
    /// The longest that a session may last, extensions included.
    #[serde(with = "humantime_serde")]
    pub session_cap: Duration,
    /// Pages hold no more than this, whatever was asked for.
    pub page_size: Option<usize>,
    /// A route of the platform's own is listed ahead of the VM's.
    pub system_routes: bool,
    /// The only key that is accepted. Unset, any that is not empty will do.
    pub valid_key: Option<String>,
    /// Each logged call holds its request.
    pub record_requests: bool,
    /// How many VMs the plan allows, at a vendor that has such a quota.
    pub vm_quota: Option<usize>,
    /// How long after its creation a VM is deleted, at a vendor whose plans can force that.
    #[serde(with = "humantime_serde")]
    pub forced_expiry: Option<Duration>,
    /// A create's tags are dropped without a word, at a vendor that does so with unknown fields.
    pub drop_tags: bool,
    /// In guests booted from now on, these ports of 127.0.0.1 lead to the host's.
    pub host_ports: Vec<u16>,
    /// What guests booted from now on find behind the firewall.
    pub internet: Option<Internet>,
}

impl Switches {
    pub fn accepts(&self, key: &str) -> bool {
        self.valid_key.as_ref().map_or(!key.is_empty(), |valid| valid == key)
    }
}

impl Default for Switches {
    fn default() -> Self {
        Self {
            stop_delay: Duration::ZERO,
            stop_order: StopOrder::Together,
            fail_snapshots: false,
            never_snapshot: false,
            create_delay: Duration::ZERO,
            fork_delay: Duration::ZERO,
            boot_delay: Duration::ZERO,
            images: Vec::new(),
            preparing_images: Vec::new(),
            fork_from_bare_image: false,
            unresumable_as_400: false,
            session_cap: Duration::from_hours(24),
            page_size: None,
            system_routes: false,
            valid_key: None,
            record_requests: false,
            vm_quota: None,
            forced_expiry: None,
            drop_tags: false,
            host_ports: Vec::new(),
            internet: None,
        }
    }
}

/// What shows first once a stop's delay has passed. The other follows one more delay later.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopOrder {
    /// The stopped status and the new snapshot show in the same instant.
    Together,
    StatusFirst,
    SnapshotFirst,
}
