//! The decisions, as tables.

use std::time::Duration;

use jiff::Timestamp;
use sandyard_api::Reason;
use sandyard_api::conditions::Verdict;
use sandyard_api::record::{Barrier, Route, Standing, VmRecord, VmState};
use sandyard_protocol::Health;
use sandyard_protocol::boot::Report;
use sandyard_providers::{Capabilities, Sleep, Snapshot, State, Vm};

use super::decide::{Effect, Goal, Look, Read, Seen, Step, decide, settled, unless_overdue, wait};
use super::fixtures::vm;
use super::{Activity, Aim, OnDemand, Outcome, route};
use crate::access::Demand;
use crate::bootstrap::Fingerprints;
use crate::inventory::Entry;

const NOW: Timestamp = Timestamp::constant(1_000_000, 0);
const AIMS: [Aim; 7] =
    [Aim::Serve, Aim::Prove, Aim::Seal, Aim::Capture, Aim::Stop, Aim::Watch, Aim::Gone];
const STATES: [State; 6] = [
    State::Starting,
    State::Running,
    State::Paused,
    State::Stopping,
    State::Stopped,
    State::Unknown,
];

fn goal(aim: Aim) -> Goal {
    Goal {
        aim,
        on_demand: None,
        sleep: Sleep::Stop,
        vendor: Capabilities::default(),
        accepts_expiry: false,
        config: Ok(Fingerprints { while_booting: "booting".into(), once_booted: "booted".into() }),
        network: Ok(None),
        time_limit: None,
        snapshot_timeout: Duration::from_mins(3),
        wanted_since: NOW,
        operator_started: Timestamp::UNIX_EPOCH,
    }
}

fn served() -> VmRecord {
    VmRecord {
        id: Some("ws-1".into()),
        standing: Some(Standing::Served),
        state: Some(VmState::Running),
        boot: Some("boot-1".into()),
        config: Some("booted".into()),
        booted: true,
        ..VmRecord::default()
    }
}

fn booting() -> VmRecord {
    VmRecord {
        standing: Some(Standing::Fresh),
        config: Some("booting".into()),
        booted: false,
        ..served()
    }
}

fn listed(vm: &Vm) -> Seen {
    Seen { listed: Some(Entry::new(vm, vm.tags.as_ref().unwrap())), ..Seen::default() }
}

fn found(vm: Vm) -> Seen {
    let agent = Look::Found(Health { boot_id: String::new(), trust: String::new(), generation: 1 });
    Seen { vm: Look::Found(vm), agent, ..Seen::default() }
}

fn absent() -> Seen {
    Seen { vm: Look::Absent, ..Seen::default() }
}

fn step(aim: Aim, record: &VmRecord, seen: &Seen) -> Step {
    decide(&goal(aim), record, seen, NOW)
}

fn failure(step: Step) -> Reason {
    let Step::End(Outcome::Failed(fault)) = step else { panic!("{step:?} is no failure") };
    fault.verdict.reason
}

fn leased(minutes: u64) -> Vm {
    Vm { lease_ends: Some(NOW + Duration::from_mins(minutes)), ..vm(State::Running) }
}

#[test]
fn a_settled_vm_needs_no_call_until_the_list_or_the_config_differs() {
    assert_eq!(step(Aim::Serve, &served(), &listed(&vm(State::Running))), settled());
    let rebooted = Vm { boot: Some("boot-2".into()), ..vm(State::Running) };
    let reconfigured = VmRecord { config: Some("older".into()), ..served() };
    for (record, seen) in [
        (served(), listed(&vm(State::Stopped))),
        (served(), listed(&rebooted)),
        (served(), Seen::default()),
        (reconfigured, listed(&vm(State::Running))),
    ] {
        assert_eq!(step(Aim::Serve, &record, &seen), Step::Read(Read::Vm));
    }
}

#[test]
fn only_the_aim_gone_deletes_and_only_a_running_aim_starts() {
    for (aim, state) in AIMS.into_iter().flat_map(|aim| STATES.map(|state| (aim, state))) {
        let step = step(aim, &served(), &found(vm(state)));
        assert_eq!(step == Step::Act(Effect::Delete), aim == Aim::Gone, "{aim:?} {state:?}");
        let may_start = matches!(aim, Aim::Serve | Aim::Prove | Aim::Seal);
        assert!(may_start || step != Step::Act(Effect::Start), "{aim:?} {state:?}");
        assert!(aim != Aim::Watch || !matches!(step, Step::Act(_)), "{state:?}");
    }
}

#[test]
fn a_stop_is_seen_through_though_the_vendor_says_running() {
    let stopping = VmRecord { state: Some(VmState::Stopping), ..served() };
    let seen = found(vm(State::Running));
    assert_eq!(step(Aim::Serve, &stopping, &seen), Step::Act(Effect::Stop));
    let vendor = Capabilities { pause: true, ..Capabilities::default() };
    assert_eq!(decide(&Goal { vendor, ..goal(Aim::Serve) }, &stopping, &seen, NOW), settled());
}

#[test]
fn an_address_is_replaced_in_its_last_minutes_but_the_lease_comes_first() {
    let vendor = Capabilities { expiring_url: true, ..Capabilities::default() };
    let goal = Goal { vendor, ..goal(Aim::Serve) };
    let routed = |minutes| {
        let route = Route { id: "1".into(), expires_at: NOW + Duration::from_mins(minutes) };
        VmRecord { route: Some(route.into()), url: Some("https://vm.example".into()), ..served() }
    };
    let later = Step::End(Outcome::Settled { until: Some(NOW + Duration::from_mins(1)) });
    for (record, lease, expected) in [
        (routed(6), 90, later),
        (routed(5), 90, Step::Act(Effect::OpenRoute)),
        (VmRecord { url: None, ..routed(50) }, 90, Step::Act(Effect::OpenRoute)),
        (routed(5), 9, Step::Act(Effect::Renew)),
    ] {
        assert_eq!(decide(&goal, &record, &found(leased(lease)), NOW), expected);
    }
}

#[test]
fn a_lockout_restarts_a_vm_once_and_one_in_use_only_if_it_lasts() {
    let ago = |seconds| Some(NOW - Duration::from_secs(seconds));
    for (config, booted, locked_out, restarts) in [
        (None, 60, 0, true),
        (Some("booted"), 60, 29, false),
        (Some("booted"), 60, 30, true),
        (None, 10, 40, false),
    ] {
        let (since, locked_out_since) = (ago(booted), ago(locked_out));
        let record =
            VmRecord { config: config.map(Into::into), since, locked_out_since, ..served() };
        assert_eq!(route::needs_restart(&record, NOW), restarts, "{record:?}");
    }
}

#[test]
fn a_lost_disk_is_never_replaced() {
    for standing in [Standing::Served, Standing::TakenBack] {
        let record = VmRecord { standing: Some(standing), ..served() };
        for aim in [Aim::Serve, Aim::Stop, Aim::Watch] {
            assert_eq!(failure(step(aim, &record, &absent())), Reason::VmLost);
        }
    }
    assert_eq!(step(Aim::Serve, &booting(), &absent()), Step::Act(Effect::Create));
}

#[test]
fn a_foreign_vm_of_our_name_is_left_alone() {
    let seen = Seen { foreign: true, ..absent() };
    assert_eq!(failure(step(Aim::Serve, &VmRecord::default(), &seen)), Reason::NameTaken);
    assert_eq!(step(Aim::Gone, &sealing(), &seen), settled());
}

#[test]
fn a_deletion_outwaits_a_create_that_may_still_land() {
    let sent = |seconds| VmRecord {
        unanswered_create: Some(NOW - Duration::from_secs(seconds)),
        ..VmRecord::default()
    };
    assert_eq!(step(Aim::Gone, &sent(59), &Seen::default()), Step::Read(Read::Vm));
    assert_eq!(step(Aim::Gone, &sent(59), &absent()), wait(Activity::AwaitingCreate));
    assert_eq!(step(Aim::Gone, &sent(61), &absent()), settled());

    let just_restarted = Goal { operator_started: NOW, ..goal(Aim::Gone) };
    assert_eq!(
        decide(&just_restarted, &VmRecord::default(), &absent(), NOW),
        wait(Activity::AwaitingCreate)
    );
    let deleted = Seen { delete_sent: true, ..absent() };
    assert_eq!(decide(&just_restarted, &served(), &deleted, NOW), settled());
}

#[test]
fn a_lease_is_renewed_in_its_last_hour_and_only_while_the_vm_is_to_run() {
    let in_a_minute = Some(NOW + Duration::from_secs(61));
    assert_eq!(
        step(Aim::Serve, &served(), &listed(&leased(61))),
        Step::End(Outcome::Settled { until: in_a_minute })
    );
    assert_eq!(step(Aim::Serve, &served(), &listed(&leased(59))), Step::Read(Read::Vm));
    assert_eq!(step(Aim::Serve, &served(), &found(leased(59))), Step::Act(Effect::Renew));
    assert_eq!(step(Aim::Watch, &served(), &found(leased(59))), settled());

    let no_secret =
        Goal { config: Err(Verdict::new(Reason::SecretNotFound, "")), ..goal(Aim::Serve) };
    assert_eq!(decide(&no_secret, &served(), &found(leased(59)), NOW), Step::Act(Effect::Renew));

    let capped =
        |minutes| Seen { renewal_tried: true, lease_is_capped: true, ..found(leased(minutes)) };
    let in_its_last_minute = Some(NOW + Duration::from_secs(4 * 60 + 1));
    assert_eq!(
        step(Aim::Serve, &served(), &capped(5)),
        Step::End(Outcome::Settled { until: in_its_last_minute })
    );
    assert_eq!(step(Aim::Serve, &served(), &capped(0)), Step::Act(Effect::Stop));
}

fn on_demand(demand: Demand, record: &VmRecord, seen: &Seen) -> Step {
    let on_demand =
        Some(OnDemand { idle_timeout: Duration::from_hours(1), demand, has_failed: false });
    decide(&Goal { on_demand, ..goal(Aim::Serve) }, record, seen, NOW)
}

fn idle(minutes: u64, vm: Vm) -> (VmRecord, Seen) {
    let idle = Duration::from_mins(minutes);
    (VmRecord { active_at: Some(NOW - idle), ..served() }, Seen { idle: Some(idle), ..found(vm) })
}

#[test]
fn an_idle_vm_sleeps_on_its_agents_word_unless_it_is_wanted() {
    let (nobody, running) = (Demand::default(), || vm(State::Running));
    let (record, seen) = idle(60, running());
    assert_eq!(on_demand(nobody, &record, &listed(&running())), Step::Read(Read::Vm));
    assert_eq!(on_demand(nobody, &record, &found(running())), Step::Read(Read::Activity));
    assert_eq!(on_demand(nobody, &record, &seen), Step::Act(Effect::Stop));

    let silent = Seen { agent: Look::Absent, ..found(running()) };
    assert_eq!(on_demand(nobody, &record, &silent), Step::Act(Effect::StartAgent));
    let just_asked = Demand { waiting: false, latest: Some(NOW) };
    let in_an_hour = Some(NOW + Duration::from_hours(1));
    assert_eq!(
        on_demand(just_asked, &record, &seen),
        Step::End(Outcome::Settled { until: in_an_hour })
    );
}

#[test]
fn only_a_waiting_request_or_a_restart_wakes_a_sleeper() {
    let (asleep, nobody) =
        (found(vm(State::Stopped)), Demand { waiting: false, latest: Some(NOW) });
    assert_eq!(on_demand(nobody, &served(), &asleep), settled());
    assert_eq!(
        on_demand(Demand { waiting: true, ..nobody }, &served(), &asleep),
        Step::Act(Effect::Start)
    );
    let restarting = VmRecord { restart: Some("boot-1".into()), ..served() };
    assert_eq!(on_demand(nobody, &restarting, &asleep), Step::Act(Effect::Start));
}

#[test]
fn an_idle_vms_lease_is_left_until_the_last_minutes() {
    let renews = |idle_minutes, lease_minutes| {
        let (record, seen) = idle(idle_minutes, leased(lease_minutes));
        on_demand(Demand::default(), &record, &seen) == Step::Act(Effect::Renew)
    };
    assert_eq!(
        [renews(0, 61), renews(0, 59), renews(1, 59), renews(1, 9)],
        [false, true, false, true]
    );
}

#[test]
fn ready_takes_the_agents_word_not_the_vendors() {
    let running = || found(vm(State::Running));
    assert_eq!(
        step(Aim::Serve, &booting(), &Seen { agent: Look::Absent, ..running() }),
        Step::Act(Effect::StartAgent)
    );
    assert_eq!(step(Aim::Serve, &booting(), &running()), Step::Read(Read::Report));
    let slow = Seen { report: Some(Report::Running { step: "seed".into() }), ..running() };
    assert_eq!(step(Aim::Serve, &booting(), &slow), wait(Activity::Running("seed".into())));
    assert_eq!(
        step(Aim::Serve, &booting(), &Seen { report: Some(Report::Done), ..running() }),
        Step::Booted
    );
}

#[test]
fn a_boot_that_has_had_its_time_fails_but_an_outage_fails_no_workspace() {
    let fails = |aim, seconds, outcome: &Outcome| {
        let goal = Goal { time_limit: Some(Duration::from_mins(1)), ..goal(aim) };
        let record = VmRecord { since: Some(NOW - Duration::from_secs(seconds)), ..booting() };
        unless_overdue(&goal, &record, outcome.clone(), &Activity::Observing, NOW) != *outcome
    };
    let (slow, outage) = (
        Outcome::Waiting(Activity::StartingAgent),
        Verdict::new(Reason::ProviderUnavailable, "").into(),
    );
    assert_eq!([fails(Aim::Serve, 59, &slow), fails(Aim::Serve, 61, &slow)], [false, true]);
    assert_eq!([fails(Aim::Serve, 61, &outage), fails(Aim::Seal, 61, &outage)], [false, true]);
}

#[test]
fn a_fork_of_the_wrong_snapshot_is_never_configured() {
    let mut fork = Vm { booted_from: Some("other".into()), ..vm(State::Running) };
    fork.tags.as_mut().unwrap().origin = Some("golden".into());
    let with_origin =
        |origin| step(Aim::Serve, &booting(), &Seen { origin, ..found(fork.clone()) });
    assert_eq!(with_origin(Look::NotYet), Step::Read(Read::Origin));
    assert_eq!(failure(with_origin(Look::Absent)), Reason::WrongSnapshot);
    assert_eq!(failure(with_origin(Look::Found("other".into()))), Reason::WrongSnapshot);
    assert_eq!(with_origin(Look::Found("golden".into())), Step::Read(Read::Report));
}

#[test]
fn a_trial_needs_its_gate_shut() {
    let with_gate = |gate_is_shut| {
        step(Aim::Prove, &served(), &Seen { gate_is_shut, ..found(vm(State::Running)) })
    };
    assert_eq!(with_gate(None), Step::Read(Read::Gate));
    assert_eq!(failure(with_gate(Some(false))), Reason::CheckFailed);
    assert_eq!(with_gate(Some(true)), Step::Read(Read::Provenance));
    let told =
        Seen { gate_is_shut: Some(true), provenance_read: true, ..found(vm(State::Running)) };
    assert_eq!(step(Aim::Prove, &served(), &told), settled());
}

fn barrier() -> Barrier {
    Barrier { boot: "boot-1".into(), previous_snapshot: Some("old".into()), since: NOW }
}

fn sealing() -> VmRecord {
    VmRecord { barrier: Some(barrier()), ..booting() }
}

#[test]
fn the_barrier_is_recorded_before_the_stop() {
    let built = found(Vm { snapshot: Some("old".into()), ..vm(State::Running) });
    assert_eq!(step(Aim::Seal, &served(), &built), Step::RaiseBarrier(barrier()));
    assert_eq!(step(Aim::Seal, &sealing(), &built), Step::Act(Effect::Stop));
}

#[test]
fn only_a_new_whole_snapshot_of_the_stopped_boot_passes_the_barrier() {
    let good = Snapshot { id: "new".into(), boot: "boot-1".into(), usable: true };
    let seen = |state, snapshot: Option<&Snapshot>| Seen {
        snapshot: snapshot.cloned().into(),
        ..found(vm(state))
    };
    assert_eq!(
        step(Aim::Seal, &sealing(), &seen(State::Stopped, Some(&good))),
        Step::Sealed("new".into())
    );
    for early in [
        seen(State::Stopping, Some(&good)),
        seen(State::Stopped, None),
        seen(State::Stopped, Some(&Snapshot { id: "old".into(), ..good.clone() })),
        seen(State::Stopped, Some(&Snapshot { boot: "boot-0".into(), ..good.clone() })),
        seen(State::Stopped, Some(&Snapshot { usable: false, ..good.clone() })),
    ] {
        assert_eq!(step(Aim::Seal, &sealing(), &early), wait(Activity::Snapshotting));
        let too_late = NOW + Duration::from_secs(181);
        assert_eq!(
            failure(decide(&goal(Aim::Seal), &sealing(), &early, too_late)),
            Reason::SnapshotFailed
        );
    }
}

#[test]
fn a_golden_that_was_woken_is_no_longer_trusted() {
    let sealed = VmRecord { snapshot: Some("new".into()), ..sealing() };
    assert_eq!(step(Aim::Seal, &sealed, &found(vm(State::Stopped))), settled());
    let woken_and_stopped = Vm { boot: Some("boot-2".into()), ..vm(State::Stopped) };
    assert_eq!(failure(step(Aim::Seal, &sealed, &found(woken_and_stopped))), Reason::VmLost);
}

#[test]
fn the_barrier_is_polled_within_a_tenth_of_the_wait() {
    for waited in [0, 1, 3, 10, 60, 180].map(Duration::from_secs) {
        assert!(
            Activity::Snapshotting.poll_after(waited)
                < (waited / 10).max(Duration::from_millis(250))
        );
    }
}

#[test]
fn only_a_vm_that_has_booted_is_paused_and_a_pause_is_no_stop() {
    let pausing = Goal { sleep: Sleep::Pause, ..goal(Aim::Stop) };
    let (running, paused) = (found(vm(State::Running)), found(vm(State::Paused)));
    assert_eq!(decide(&pausing, &served(), &running, NOW), Step::Act(Effect::Pause));
    assert_eq!(decide(&pausing, &booting(), &running, NOW), Step::Act(Effect::Stop));
    assert_eq!(decide(&pausing, &served(), &paused, NOW), settled());
    assert_eq!(step(Aim::Stop, &served(), &paused), Step::Act(Effect::Stop));
}

#[test]
fn a_short_lease_is_renewed_in_its_last_third() {
    let vendor =
        Capabilities { longest_lease: Some(Duration::from_mins(30)), ..Default::default() };
    let renews = |minutes| {
        let goal = Goal { vendor, ..goal(Aim::Serve) };
        decide(&goal, &served(), &found(leased(minutes)), NOW) == Step::Act(Effect::Renew)
    };
    assert_eq!([renews(11), renews(9)], [false, true]);
}

#[test]
fn a_forced_expiry_refuses_a_new_vm_but_fails_none_that_holds_work() {
    let doomed = found(Vm { expires: Some(NOW), ..vm(State::Running) });
    assert_eq!(failure(step(Aim::Serve, &booting(), &doomed)), Reason::ForcedExpiry);
    assert_eq!(step(Aim::Serve, &served(), &doomed), settled());
    let accepting = Goal { accepts_expiry: true, ..goal(Aim::Serve) };
    assert_eq!(decide(&accepting, &booting(), &doomed, NOW), Step::Read(Read::Report));
}
