//! The next step for a VM. No I/O, and no clock of its own.

use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::conditions::Verdict;
use sandyard_api::record::{Barrier, Standing, VmRecord, VmState};
use sandyard_protocol::Health;
use sandyard_protocol::boot::Report;
use sandyard_providers::{Capabilities, Role, Sleep, Snapshot, State, Vm};

use super::{Activity, Aim, Fault, OnDemand, Outcome, barrier, explain, idle, route};
use crate::bootstrap::Fingerprints;
use crate::inventory::Entry;

/// How long after it was given up on a create may still take effect.
const CREATE_MAY_LAND_FOR: Duration = Duration::from_mins(1);

pub struct Goal {
    pub aim: Aim,
    pub on_demand: Option<OnDemand>,
    /// One that the vendor has.
    pub sleep: Sleep,
    pub vendor: Capabilities,
    pub accepts_expiry: bool,
    /// Or why there can be no config, which matters only once one is needed.
    pub config: Result<Fingerprints, Verdict>,
    /// The firewall's, as in the record, unless nothing says what it should be.
    pub network: Result<Option<String>, Verdict>,
    pub time_limit: Option<Duration>,
    pub snapshot_timeout: Duration,
    pub wanted_since: Timestamp,
    pub operator_started: Timestamp,
}

/// What this run has learnt so far.
#[derive(Default)]
pub struct Seen {
    pub listed: Option<Entry>,
    /// A running VM of the same name, from a create that was repeated and then landed after all.
    pub twin: Option<String>,
    pub vm: Look<Vm>,
    /// The VM counts as absent because its tags are someone else's.
    pub foreign: bool,
    /// The snapshot from which the VM first booted.
    pub origin: Look<String>,
    /// An agent that trusts another key or audience counts as absent.
    pub agent: Look<Health>,
    pub report: Option<Report>,
    /// How long nobody has used it, which is zero while someone does.
    pub idle: Option<Duration>,
    pub gate_is_shut: Option<bool>,
    pub provenance_read: bool,
    pub snapshot: Look<Snapshot>,
    pub renewal_tried: bool,
    pub lease_is_capped: bool,
    pub delete_sent: bool,
}

/// A look that fails ends the run, so it is never mistaken for `Absent`.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Look<T> {
    #[default]
    NotYet,
    Absent,
    Found(T),
}

impl<T> From<Option<T>> for Look<T> {
    fn from(result: Option<T>) -> Self {
        result.map_or(Self::Absent, Self::Found)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Step {
    Read(Read),
    Act(Effect),
    /// Record that the boot has succeeded.
    Booted,
    /// Record this, durably, before the stop.
    RaiseBarrier(Barrier),
    /// Record that this snapshot has passed the barrier.
    Sealed(String),
    End(Outcome),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Read {
    Vm,
    Origin,
    Agent,
    Report,
    Activity,
    Gate,
    Provenance,
    Snapshot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Effect {
    Create,
    Start,
    Stop,
    Pause,
    Delete,
    DeleteTwin,
    Renew,
    SetNetwork,
    OpenRoute,
    StartAgent,
    Configure,
}

pub fn decide(goal: &Goal, record: &VmRecord, seen: &Seen, now: Timestamp) -> Step {
    match (&seen.vm, &seen.listed) {
        // A deletion finds twins by their name, and asks nothing of them.
        _ if seen.twin.is_some() && !matches!(goal.aim, Aim::Watch | Aim::Gone) => {
            Step::Act(Effect::DeleteTwin)
        }
        (Look::Found(vm), _) => with_vm(goal, record, seen, vm, now),
        (Look::NotYet, Some(listed)) if is_at_rest(goal, record, listed, now) => {
            settle(goal, record, listed.lease_ends, now)
        }
        (Look::NotYet, Some(_)) => Step::Read(Read::Vm),
        (Look::NotYet, None) if record.is_binding() || create_may_land(goal, record, now) => {
            Step::Read(Read::Vm)
        }
        (Look::NotYet | Look::Absent, _) => without_vm(goal, record, seen, now),
    }
}

/// Whether the inventory shows the VM just as we left it, and that meets the aim.
fn is_at_rest(goal: &Goal, record: &VmRecord, listed: &Entry, now: Timestamp) -> bool {
    let same_boot = listed.boot_or_url.is_none()
        || listed.boot_or_url == record.boot
        || listed.boot_or_url == record.url;
    let (running, stopped, paused) = (
        (record.state, listed.state) == (Some(VmState::Running), State::Running),
        (record.state, listed.state) == (Some(VmState::Stopped), State::Stopped),
        (record.state, listed.state) == (Some(VmState::Stopped), State::Paused),
    );
    let meets_aim = match goal.aim {
        Aim::Serve if stopped || paused => idle::may_sleep_on(goal, record),
        Aim::Serve => {
            let due = record.restart.is_some()
                || idle::is_due(goal, record, listed.lease_ends, now)
                || route::is_due(&goal.vendor, record, now);
            running
                && record.booted
                && holds_config(goal, record)
                && !needs_network(goal, record)
                && !due
        }
        Aim::Seal | Aim::Capture => stopped && record.snapshot.is_some(),
        Aim::Stop => stopped || (paused && goal.sleep != Sleep::Stop),
        Aim::Watch => running || stopped || paused,
        Aim::Prove | Aim::Gone => false,
    };
    record.id.as_ref() == Some(&listed.id) && same_boot && meets_aim
}

fn without_vm(goal: &Goal, record: &VmRecord, seen: &Seen, now: Timestamp) -> Step {
    let holds_work = record.standing.is_some_and(Standing::holds_work);
    match goal.aim {
        // Only the list knew of it. The owner must choose again, perhaps at another account.
        _ if record.id.is_none() && seen.listed.is_some() => wait(Activity::Observing),
        // Its snapshots can outlive it.
        Aim::Gone if record.id.is_some() && !seen.foreign && !seen.delete_sent => {
            Step::Act(Effect::Delete)
        }
        Aim::Gone | Aim::Stop if create_may_land(goal, record, now) => {
            wait(Activity::AwaitingCreate)
        }
        Aim::Gone => settled(),
        _ if seen.foreign => fail(explain::name_taken()),
        Aim::Seal if record.snapshot.is_some() => fail(explain::golden_lost()),
        Aim::Seal if record.id.is_some() => fail(explain::interrupted()),
        _ if holds_work => fail(explain::vm_lost("The VM is gone from the vendor")),
        Aim::Stop | Aim::Capture | Aim::Watch => settled(),
        Aim::Serve | Aim::Prove | Aim::Seal => Step::Act(Effect::Create),
    }
}

fn create_may_land(goal: &Goal, record: &VmRecord, now: Timestamp) -> bool {
    // An earlier process may have died between sending a create and recording it.
    let unrecorded =
        goal.aim == Aim::Gone && record.id.is_none() && goal.wanted_since <= goal.operator_started;
    let last_sent = record.unanswered_create.max(unrecorded.then_some(goal.operator_started));
    last_sent.is_some_and(|sent| now < sent + CREATE_MAY_LAND_FOR)
}

fn with_vm(goal: &Goal, record: &VmRecord, seen: &Seen, vm: &Vm, now: Timestamp) -> Step {
    // A golden has one boot. A workspace that was started meanwhile is simply captured anew.
    if let Some(barrier) = record.barrier.as_ref().filter(|barrier| {
        goal.aim == Aim::Seal
            || (goal.aim == Aim::Capture && vm.boot.as_ref() == Some(&barrier.boot))
    }) {
        return barrier::decide(goal, record, barrier, vm, &seen.snapshot, now);
    }
    match (goal.aim, vm.state) {
        (Aim::Gone, _) => Step::Act(Effect::Delete),
        (Aim::Watch, State::Unfinished) => settled(),
        (Aim::Stop | Aim::Capture, State::Unfinished) => Step::Act(Effect::Delete),
        (_, State::Unfinished) => Step::Act(Effect::Create),
        (_, State::Starting | State::Unknown) => wait(Activity::Starting),
        (Aim::Capture, State::Running | State::Paused) => {
            barrier::raise(goal, vm, vm.snapshot.clone(), now)
        }
        (Aim::Capture, State::Stopping | State::Stopped) => barrier::raise(goal, vm, None, now),
        (_, State::Stopping) => wait(Activity::Stopping),
        (Aim::Stop, State::Running) => fall_asleep(goal, record),
        (Aim::Stop, State::Paused) if goal.sleep == Sleep::Stop => Step::Act(Effect::Stop),
        (Aim::Watch, State::Running) if seen.agent == Look::NotYet && vm.url().is_some() => {
            Step::Read(Read::Agent)
        }
        (Aim::Stop | Aim::Watch, _) => settled(),
        (Aim::Serve, State::Stopped | State::Paused) if idle::may_sleep_on(goal, record) => {
            settled()
        }
        // A golden that an earlier object left. Its trial will tell whether its build had finished.
        (Aim::Seal, State::Stopped) if record.standing == Some(Standing::TakenBack) => {
            barrier::raise(goal, vm, None, now)
        }
        (Aim::Seal, State::Stopped) => fail(explain::interrupted()),
        (Aim::Serve | Aim::Prove | Aim::Seal, State::Stopped | State::Paused) => {
            Step::Act(Effect::Start)
        }
        (Aim::Serve | Aim::Prove | Aim::Seal, State::Running) => {
            while_running(goal, record, seen, vm, now)
        }
    }
}

fn while_running(goal: &Goal, record: &VmRecord, seen: &Seen, vm: &Vm, now: Timestamp) -> Step {
    if (record.restart.is_some() && record.restart == vm.boot) || owes_stop(goal, record) {
        return Step::Act(Effect::Stop);
    }
    if let Some(expires) = vm.expires.filter(|_| !goal.accepts_expiry && is_new(record)) {
        return fail(explain::forced_expiry(expires));
    }
    if route::is_due(&goal.vendor, record, now) {
        // The lease first, so that a VM does not run out for want of an address.
        let renew = idle::must_renew(goal, seen, vm.lease_ends, now);
        return Step::Act(if renew { Effect::Renew } else { Effect::OpenRoute });
    }
    // Early, so that trouble with a step or a Secret neither lets the VM run out nor keeps it up.
    if let Some(step) = idle::step(goal, record, seen, vm.lease_ends, now) {
        return step;
    }
    if needs_network(goal, record) {
        return Step::Act(Effect::SetNetwork);
    }
    match check_origin(record, seen, vm).or_else(|| boot(goal, record, seen)) {
        Some(step) => step,
        None => match (goal.aim, seen.gate_is_shut) {
            (Aim::Seal, _) => barrier::raise(goal, vm, vm.snapshot.clone(), now),
            (Aim::Prove, None) => Step::Read(Read::Gate),
            (Aim::Prove, Some(false)) => fail(explain::gate_open()),
            (Aim::Prove, Some(true)) if !seen.provenance_read => Step::Read(Read::Provenance),
            _ => settle(goal, record, vm.lease_ends, now),
        },
    }
}

/// A vendor may say that a VM runs all through its stop, and refuse one just after any use, such as
/// a look at the agent. So a stop is seen through. A pause is not, since traffic may have ended it.
pub fn owes_stop(goal: &Goal, record: &VmRecord) -> bool {
    record.state == Some(VmState::Stopping) && !goal.vendor.pause && goal.aim != Aim::Watch
}

fn is_new(record: &VmRecord) -> bool {
    !record.standing.is_some_and(Standing::holds_work)
}

/// A boot that has not succeeded is not worth keeping, and has to be tried afresh.
pub fn fall_asleep(goal: &Goal, record: &VmRecord) -> Step {
    Step::Act(if goal.sleep != Sleep::Stop && record.booted { Effect::Pause } else { Effect::Stop })
}

/// A vendor may fork the wrong disk without complaint. Such a VM is never served.
fn check_origin(record: &VmRecord, seen: &Seen, vm: &Vm) -> Option<Step> {
    let expected = vm.tags.as_ref().filter(|tags| tags.role != Role::Golden)?.origin.as_ref()?;
    if !is_new(record) || vm.booted_from.as_ref() == Some(expected) {
        return None;
    }
    match &seen.origin {
        Look::NotYet => Some(Step::Read(Read::Origin)),
        Look::Found(origin) if origin == expected => None,
        Look::Found(_) | Look::Absent => Some(fail(explain::wrong_snapshot(expected))),
    }
}

/// The next step towards a booted VM whose agent holds the right config, or `None` once it is one.
fn boot(goal: &Goal, record: &VmRecord, seen: &Seen) -> Option<Step> {
    Some(match (&seen.agent, &seen.report) {
        (Look::NotYet, _) => Step::Read(Read::Agent),
        (Look::Absent, _) => Step::Act(Effect::StartAgent),
        (Look::Found(health), _) if health.generation == 0 || !holds_config(goal, record) => {
            Step::Act(Effect::Configure)
        }
        (Look::Found(_), _) if record.booted => return None,
        (_, None) => Step::Read(Read::Report),
        (_, Some(Report::Unconfigured)) => Step::Act(Effect::Configure),
        (_, Some(Report::Running { step })) => wait(Activity::Running(step.clone())),
        (_, Some(Report::Failed(failure))) => fail(explain::boot_failed(goal.aim, failure)),
        (_, Some(Report::Done)) => Step::Booted,
    })
}

/// The fingerprint of the config that the agent should hold now.
pub fn wanted_config<'a>(goal: &'a Goal, record: &VmRecord) -> Option<&'a String> {
    let config = goal.config.as_ref().ok()?;
    Some(if record.booted { &config.once_booted } else { &config.while_booting })
}

fn holds_config(goal: &Goal, record: &VmRecord) -> bool {
    record.config.is_some() && record.config.as_ref() == wanted_config(goal, record)
}

fn needs_network(goal: &Goal, record: &VmRecord) -> bool {
    goal.network.as_ref().is_ok_and(|network| *network != record.network)
}

/// Turns a run that ends in yet more waiting into a failure, if the boot has had its time.
pub fn unless_overdue(
    goal: &Goal,
    record: &VmRecord,
    outcome: Outcome,
    doing: &Activity,
    now: Timestamp,
) -> Outcome {
    let is_booting = matches!(record.state, Some(VmState::Starting | VmState::Running))
        && !record.booted
        && record.barrier.is_none();
    let passed = goal
        .time_limit
        .filter(|limit| is_booting && record.since.is_some_and(|since| now > since + *limit));
    match (passed, goal.aim, &outcome) {
        (Some(limit), Aim::Serve | Aim::Prove | Aim::Seal, Outcome::Waiting(activity)) => {
            Outcome::Failed(explain::timed_out(activity, limit))
        }
        // A workspace can outwait a missing Secret or an outage. A builder would only run up a bill.
        (Some(limit), Aim::Prove | Aim::Seal, Outcome::Hindered(_)) => {
            Outcome::Failed(explain::timed_out(doing, limit))
        }
        _ => outcome,
    }
}

fn settle(goal: &Goal, record: &VmRecord, lease_ends: Option<Timestamp>, now: Timestamp) -> Step {
    Step::End(Outcome::Settled { until: idle::next_look(goal, record, lease_ends, now) })
}

pub fn settled() -> Step {
    Step::End(Outcome::Settled { until: None })
}

pub fn wait(activity: Activity) -> Step {
    Step::End(Outcome::Waiting(activity))
}

pub fn fail(fault: Fault) -> Step {
    Step::End(Outcome::Failed(fault))
}
