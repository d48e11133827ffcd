//! Leases and sleep: how long a running VM is kept up.

use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::record::{Standing, VmRecord};

use super::decide::{Effect, Goal, Look, Read, Seen, Step, fall_asleep};
use super::{Aim, route};
use crate::access::Demand;

/// The lease of a VM that is in use is renewed once less than this is left.
const MARGIN: Duration = Duration::from_hours(1);

/// That of an idle one is left until this, since the VM may go to sleep first.
const IDLE_MARGIN: Duration = Duration::from_mins(10);

/// A lease that cannot be renewed is not left to run out, since that may lose the latest writes.
const LAST_CALL: Duration = Duration::from_mins(1);

/// A VM that is served only while it is wanted.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OnDemand {
    pub idle_timeout: Duration,
    pub demand: Demand,
    /// Its latest boot did not succeed.
    pub has_failed: bool,
}

/// Whether a stopped VM is to stay stopped although the aim is to serve it.
pub fn may_sleep_on(goal: &Goal, record: &VmRecord) -> bool {
    let Some(on_demand) = goal.on_demand.filter(|_| goal.aim == Aim::Serve) else { return false };
    let is_past_first_boot = match record.standing {
        Some(Standing::Served) => true,
        Some(Standing::TakenBack) => on_demand.has_failed,
        _ => false,
    };
    is_past_first_boot && !on_demand.demand.waiting && record.restart.is_none()
}

/// The soonest that it will sleep.
pub fn sleeps_at(on_demand: Option<OnDemand>, record: &VmRecord) -> Option<Timestamp> {
    let on_demand = on_demand?;
    Some(
        record.active_at?.max(on_demand.demand.latest.unwrap_or_default()) + on_demand.idle_timeout,
    )
}

fn is_sleepy(goal: &Goal, record: &VmRecord, now: Timestamp) -> bool {
    let is_awaited = goal.on_demand.is_some_and(|on_demand| on_demand.demand.waiting);
    !is_awaited && sleeps_at(goal.on_demand, record).is_some_and(|time| time <= now)
}

/// Where leases are short, the usual margins would never end.
fn margin(goal: &Goal, idle: bool) -> Duration {
    let usual = if idle { IDLE_MARGIN } else { MARGIN };
    goal.vendor.longest_lease.map_or(usual, |longest| usual.min(longest / 3))
}

fn ends_within(margin: Duration, lease_ends: Option<Timestamp>, now: Timestamp) -> bool {
    lease_ends.is_some_and(|end| end < now + margin)
}

/// For a VM whose agent cannot be asked whether anyone is there.
pub fn must_renew(goal: &Goal, seen: &Seen, lease_ends: Option<Timestamp>, now: Timestamp) -> bool {
    goal.aim == Aim::Serve
        && !seen.renewal_tried
        && ends_within(margin(goal, false), lease_ends, now)
}

/// Whether [`step`] may have something to do.
pub fn is_due(
    goal: &Goal,
    record: &VmRecord,
    lease_ends: Option<Timestamp>,
    now: Timestamp,
) -> bool {
    is_sleepy(goal, record, now) || ends_within(margin(goal, false), lease_ends, now)
}

pub fn step(
    goal: &Goal,
    record: &VmRecord,
    seen: &Seen,
    lease_ends: Option<Timestamp>,
    now: Timestamp,
) -> Option<Step> {
    if goal.aim != Aim::Serve || !is_due(goal, record, lease_ends, now) {
        return None;
    }
    // Only the agent knows whether anyone is there. While it is silent, assume that someone is,
    // unless it has never let anyone in.
    let idle = match (goal.on_demand, &seen.agent, seen.idle) {
        (Some(_), Look::NotYet, _) => return Some(Step::Read(Read::Agent)),
        (Some(_), Look::Found(_), None) => return Some(Step::Read(Read::Activity)),
        (Some(_), Look::Absent, _) => !record.booted,
        (_, _, idle) => idle.is_some_and(|idle| !idle.is_zero()),
    };
    let runs_out = seen.lease_is_capped && ends_within(LAST_CALL, lease_ends, now);
    if runs_out || (idle && is_sleepy(goal, record, now)) {
        return Some(fall_asleep(goal, record));
    }
    let renew = ends_within(margin(goal, idle), lease_ends, now) && !seen.renewal_tried;
    renew.then_some(Step::Act(Effect::Renew))
}

/// When a settled VM next needs looking at.
pub fn next_look(
    goal: &Goal,
    record: &VmRecord,
    lease_ends: Option<Timestamp>,
    now: Timestamp,
) -> Option<Timestamp> {
    // Past all margins the plan allows no more, so what is left is to see the boot end.
    let for_the_lease = lease_ends.map(|end| {
        let marks = [margin(goal, false), margin(goal, true), LAST_CALL].map(|it| end - it);
        marks.into_iter().filter(|mark| *mark >= now).min().unwrap_or(end.max(now))
            + Duration::from_secs(1)
    });
    let for_sleep =
        sleeps_at(goal.on_demand, record).map(|time| time.max(now + Duration::from_secs(1)));
    let for_the_route = route::replace_at(record).filter(|_| record.url.is_some());
    [for_the_lease, for_sleep, for_the_route]
        .into_iter()
        .flatten()
        .min()
        .filter(|_| goal.aim == Aim::Serve)
}
