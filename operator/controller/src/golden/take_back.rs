//! Enters the goldens that an earlier object of this name left. None is forked before it has been
//! through the barrier and a trial again.

use std::collections::BTreeSet;

use jiff::Timestamp;
use sandyard_api::golden::{Disk, GoldenImageStatus, Revision, RevisionPhase as Phase};
use sandyard_api::record::{Standing, VmRecord};
use sandyard_api::{GoldenImage, annotations};
use sandyard_providers::{Role, State};

use super::target::Target;
use crate::cluster::Stored;
use crate::inventory::Entry;

pub fn take_back(
    status: &mut GoldenImageStatus,
    golden: &GoldenImage,
    target: &Target,
    now: Timestamp,
) {
    let numbers: BTreeSet<_> = target.listed.iter().map(|entry| entry.number).collect();
    status.revisions.extend(numbers.iter().filter_map(|number| revision(target, *number, now)));
    status.latest_revision = numbers.last().copied();
    // It was meant for the earlier object.
    status.handled.rebuild = golden.annotation(annotations::REBUILD).cloned();
}

fn revision(target: &Target, number: u32, now: Timestamp) -> Option<Revision> {
    let in_role =
        |role| target.listed.iter().filter(move |it| (it.role, it.number) == (role, number));
    let region = |entry: &Entry| entry.marks.as_ref().and_then(|marks| marks.region.clone());
    let record = |entry: &Entry| VmRecord {
        id: Some(entry.id.clone()),
        standing: Some(Standing::TakenBack),
        since: Some(now),
        ..target.wanted.empty_record()
    };
    let recipe = in_role(Role::Golden).next()?.marks.as_ref()?.origin.clone().unwrap_or_default();
    let mut disks: Vec<_> = in_role(Role::Golden)
        .map(|builder| Disk {
            region: region(builder),
            builder: record(builder),
            trial: in_role(Role::Trial).find(|trial| region(trial) == region(builder)).map(record),
            verified_at: None,
        })
        .collect();
    disks.sort_by_key(|disk| target.wanted.regions.iter().position(|it| *it == disk.region));

    // A build that was cut short can go on only if we still have its steps, and all its builders.
    let viable = match recipe == target.wanted.recipe {
        true => disks.len() == target.wanted.regions.len(),
        false => in_role(Role::Golden).all(|builder| builder.state == State::Stopped),
    };
    let promoted_from =
        target.wanted.promoted_from.clone().filter(|_| recipe == target.wanted.recipe);
    let phase = if viable { Phase::Building } else { Phase::Failed };
    Some(Revision { phase, recipe, promoted_from, disks, ..target.wanted.revision(number, now) })
}
