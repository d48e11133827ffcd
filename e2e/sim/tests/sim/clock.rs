//! Deadlines, delays and expiry.

use std::time::{Duration, Instant};

use sandyard_sim::VmState;
use serde_json::json;

use crate::api::{Api, HOUR};

const HOUR_MS: u64 = 3_600_000;

#[tokio::test]
async fn a_session_ends_at_its_timeout_with_a_snapshot() {
    let api = Api::light();
    api.create("a", json!({"timeout": 1000})).await.ok();
    assert!(api.stopped("a").await.current_snapshot.is_some());
    let session = &api.get("/v2/sandboxes/a").await.ok()["session"];
    assert!(session["duration"].as_u64().unwrap() >= 1000, "{session}");
}

#[tokio::test]
async fn ageing_brings_the_deadline_nearer_and_the_cap_is_per_session() {
    let api = Api::light();
    let extend =
        async |hours| api.tell("a", "/extend-timeout", json!({"duration": hours * HOUR_MS})).await;
    api.create("a", json!({"timeout": 4 * HOUR_MS})).await.ok();
    let deadline = api.vm("a").await.expires_at_ms.unwrap();

    api.age("a", 3 * HOUR).await.unwrap();
    assert_eq!(api.vm("a").await.expires_at_ms, Some(deadline - 3 * HOUR_MS));
    assert_eq!(extend(20).await.ok()["session"]["timeout"], 24 * HOUR_MS);
    assert_eq!(extend(1).await.error(), (400, "sandbox_timeout_invalid"));

    api.age("a", 20 * HOUR).await.unwrap();
    assert_eq!(api.vm("a").await.state, VmState::Running);
    api.age("a", HOUR).await.unwrap();
    assert_ne!(api.vm("a").await.state, VmState::Running);

    assert_eq!(api.resume("a").await.ok()["session"]["timeout"], 4 * HOUR_MS);
    api.switch(|s| s.session_cap = 5 * HOUR).await.unwrap();
    extend(1).await.ok();
    assert_eq!(extend(1).await.error(), (400, "sandbox_timeout_invalid"));
    assert!(api.age("absent", HOUR).await.is_err());
}

#[tokio::test]
async fn snapshots_expire_after_thirty_unused_days_unless_told_never_to() {
    let api = Api::light();
    api.create("default", json!({})).await.ok();
    api.create("never", json!({"snapshotExpiration": 0})).await.ok();
    for name in ["default", "never"] {
        api.stop(name).await;
        // Each fork is a use, so the days do not add up.
        for _ in 0..2 {
            api.age(name, 29 * 24 * HOUR).await.unwrap();
            api.fork(name, json!({})).await.ok();
        }
        api.age(name, 30 * 24 * HOUR).await.unwrap();
    }
    assert!(api.resume("default").await.says("no snapshot available"));
    assert_eq!(api.resume("never").await.ok()["resumed"], true);
}

#[tokio::test]
async fn creates_and_forks_can_be_slow() {
    let api = Api::start(&["--light", "--create-delay", "200ms", "--fork-delay", "400ms"]);
    let start = Instant::now();
    api.create("a", json!({})).await.ok();
    assert!(start.elapsed() >= Duration::from_millis(200));

    let start = Instant::now();
    api.fork("a", json!({})).await.ok();
    assert!(start.elapsed() >= Duration::from_millis(400));
}

#[tokio::test]
async fn a_session_says_it_runs_while_its_first_call_blocks_for_the_boot() {
    let api = Api::start(&["--light", "--boot-delay", "1h"]);
    assert_eq!(api.create("a", json!({})).await.ok()["session"]["status"], "running");
    let early = tokio::time::timeout(Duration::from_millis(300), api.shell("a", "true")).await;
    assert!(early.is_err());

    api.switch(|s| s.boot_delay = Duration::from_millis(300)).await.unwrap();
    let start = Instant::now();
    api.create("b", json!({})).await.ok();
    api.shell("b", "true").await;
    assert!(start.elapsed() >= Duration::from_millis(290));
}
