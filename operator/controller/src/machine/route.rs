//! Addresses that expire. Such a vendor tells one only when it is made, so the record holds it.

use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::record::VmRecord;
use sandyard_protocol::launch::PORT;
use sandyard_providers::{Capabilities, Vm};

/// Replacing an address cuts its connections, so it is left until this is all that remains.
const MARGIN: Duration = Duration::from_mins(5);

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
