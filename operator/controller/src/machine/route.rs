//! Addresses that expire. Such a vendor tells one only when it is made, so the record holds it.

use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::record::VmRecord;
use sandyard_protocol::launch::PORT;
use sandyard_providers::{Capabilities, Vm};

/// Replacing an address cuts its connections, so it is left until this is all that remains.
const MARGIN: Duration = Duration::from_mins(5);

/// How long a vendor gets to finish closing the last address, before processes are ended over it.
const LOCKOUT_PATIENCE: Duration = Duration::from_secs(30);

/// Adds to what the vendor says of a VM what only its record knows.
pub fn complete(vm: &mut Vm, record: &VmRecord, vendor: &Capabilities) {
    if !vendor.boot_ids {
        vm.boot.clone_from(&record.boot);
    }
    if let (Some(_), Some(url)) = (&record.route, &record.url) {
        vm.routes.insert(PORT, url.clone());
    }
}

pub fn replace_at(record: &VmRecord) -> Option<Timestamp> {
    Some(record.route.as_ref()?.expires_at - MARGIN)
}

/// Whether a running VM needs a new address.
pub fn is_due(vendor: &Capabilities, record: &VmRecord, now: Timestamp) -> bool {
    vendor.expiring_url
        && (record.url.is_none() || replace_at(record).is_none_or(|time| time <= now))
}

/// An address whose answer was lost can be neither learnt nor closed, and nobody gets in while it
/// lasts. A stop should end it. That is tried only once, in case it does not.
pub fn needs_restart(record: &VmRecord, now: Timestamp) -> bool {
    let has_let_someone_in = record.config.is_some();
    record.locked_out_since.is_some_and(|locked_out| {
        record.since <= Some(locked_out)
            && (!has_let_someone_in || locked_out + LOCKOUT_PATIENCE <= now)
    })
}
