//! The race between a stop and its snapshot, and what becomes of snapshots afterwards.

use std::time::Duration;

use sandyard_sim::SnapshotStatus::{self, Created, Deleted, Failed};
use sandyard_sim::StopOrder;
use serde_json::{Value, json};

use crate::api::{Api, HOUR, until};

async fn statuses(api: &Api) -> Vec<SnapshotStatus> {
    api.snapshots().await.unwrap().iter().map(|snapshot| snapshot.status).collect()
}

#[tokio::test]
async fn a_fork_during_a_slow_stop_gets_the_old_snapshot_or_the_bare_image() {
    let api = Api::start(&[]);
    for name in ["old", "fresh"] {
        api.create(name, json!({})).await.ok();
        api.shell(name, "echo first > /note").await;
    }
    let old = api.stop("old").await.current_snapshot.unwrap();
    api.resume("old").await.ok();
    api.shell("old", "echo second > /note").await;
    api.switch(|s| s.stop_delay = HOUR).await.unwrap();

    let answer = api.tell("old", "/stop", json!({})).await.ok();
    assert_eq!(answer["session"]["status"], "stopping");
    assert_eq!(answer["sandbox"]["currentSnapshotId"], old);
    let fork = api.fork("old", json!({"name": "stale"})).await.ok();
    assert_eq!(fork["session"]["sourceSnapshotId"], old);
    assert_eq!(api.shell("stale", "cat /note").await, "first\n");

    api.tell("fresh", "/stop", json!({})).await.ok();
    let fork = api.fork("fresh", json!({"name": "bare"})).await.ok();
    assert_eq!(fork["session"].get("sourceSnapshotId"), None);
    api.shell("bare", "test ! -e /note").await;
}

#[tokio::test]
async fn status_and_snapshot_change_in_either_order() {
    let api = Api::start(&["--light", "--stop-delay", "200ms"]);
    for (order, earlier, later) in [
        (StopOrder::StatusFirst, "stoppedAt", "snapshottedAt"),
        (StopOrder::SnapshotFirst, "snapshottedAt", "stoppedAt"),
    ] {
        api.switch(|s| s.stop_order = order).await.unwrap();
        api.create(earlier, json!({})).await.ok();
        let path = api.session(earlier, "").await;
        api.tell(earlier, "/stop", json!({})).await.ok();

        // A resume waits for both.
        let resumed = api.resume(earlier).await.ok();
        assert!(resumed["session"]["sourceSnapshotId"].is_string());
        let session = &api.get(&path).await.ok()["session"];
        let at = |field| session[field].as_u64().unwrap();
        assert!(at(earlier) >= at("requestedStopAt") + 200, "{session}");
        assert!(at(later) >= at(earlier) + 200, "{session}");
    }
}

#[tokio::test]
async fn an_ended_session_refuses_calls_and_is_not_woken() {
    let api = Api::light();
    let run = async |name| api.tell(name, "/cmd", json!({"command": "true"})).await;
    api.create("stopped", json!({})).await.ok();
    let snapshot = api.stop("stopped").await.current_snapshot.unwrap();
    assert_eq!(run("stopped").await.error(), (410, "sandbox_stopped"));
    assert_eq!(api.upload("stopped", "/big", &[0; 4 << 20]).await.error().0, 410);
    assert_eq!(api.tell("stopped", "/stop", json!({})).await.ok()["snapshot"]["id"], snapshot);
    assert_eq!(api.get("/v2/sandboxes/stopped").await.ok()["session"]["status"], "stopped");

    api.switch(|s| s.stop_delay = HOUR).await.unwrap();
    api.create("stopping", json!({})).await.ok();
    api.tell("stopping", "/stop", json!({})).await.ok();
    assert_eq!(run("stopping").await.error(), (422, "sandbox_stopping"));

    api.create("taken", json!({})).await.ok();
    let refused = until(async || run("taken").await.error() == (422, "sandbox_snapshotting"));
    tokio::select! {
        answer = api.tell("taken", "/snapshot", json!({})) => panic!("too early: {answer:?}"),
        () = refused => {}
    }
}

#[tokio::test]
async fn a_snapshot_can_fail_or_never_appear() {
    let api = Api::light();
    api.create("a", json!({"keepLastSnapshots": {"count": 1}})).await.ok();
    let good = api.stop("a").await.current_snapshot;

    api.switch(|s| s.never_snapshot = true).await.unwrap();
    api.resume("a").await.ok();
    assert_eq!(api.stop("a").await.current_snapshot, good);

    api.switch(|s| (s.never_snapshot, s.fail_snapshots) = (false, true)).await.unwrap();
    api.resume("a").await.ok();
    let bad = api.stop("a").await.current_snapshot.unwrap();
    let read = api.get(&format!("/v2/sandboxes/snapshots/{bad}")).await.ok();
    assert_eq!(read["snapshot"]["status"], "failed");
    assert_eq!(statuses(&api).await, [Created, Failed]);
}

#[tokio::test]
async fn a_missing_snapshot_is_refused_in_both_forms() {
    let api = Api::light();
    api.create("a", json!({})).await.ok();
    let id = api.stop("a").await.current_snapshot.unwrap();
    api.delete(&format!("/v2/sandboxes/snapshots/{id}")).await.ok();
    let source = json!({"source": {"type": "snapshot", "snapshotId": id}});

    for (status, code) in [(410, "snapshot_not_found"), (400, "bad_request")] {
        api.switch(|s| s.unresumable_as_400 = status == 400).await.unwrap();
        let answer = api.resume("a").await;
        assert_eq!(answer.error(), (status, code));
        assert!(answer.says("no snapshot available"));
        assert_eq!(api.create("b", source.clone()).await.error(), (status, "snapshot_not_found"));
    }
}

#[tokio::test]
async fn a_sandbox_that_is_not_persistent_cannot_resume() {
    let api = Api::light();
    api.create("a", json!({"persistent": false})).await.ok();
    api.stop("a").await;
    assert!(api.resume("a").await.says("no snapshot available"));
}

#[tokio::test]
async fn snapshots_stay_in_their_region() {
    let api = Api::light();
    api.create("a", json!({"region": "sfo1"})).await.ok();
    let id = api.stop("a").await.current_snapshot;

    let mismatch = (400, "snapshot_region_mismatch");
    assert_eq!(api.fork("a", json!({"region": "iad1"})).await.error(), mismatch);
    let source = json!({"source": {"type": "snapshot", "snapshotId": id}});
    assert_eq!(api.create("b", source).await.error(), mismatch);
    assert_eq!(api.fork("a", json!({})).await.ok()["session"]["region"], "sfo1");
}

#[tokio::test]
async fn forks_can_be_made_to_ignore_the_snapshot() {
    let api = Api::light();
    api.create("a", json!({})).await.ok();
    api.stop("a").await;
    api.switch(|s| s.fork_from_bare_image = true).await.unwrap();
    assert_eq!(api.fork("a", json!({})).await.ok()["session"]["sourceSnapshotId"], Value::Null);
}

#[tokio::test]
async fn eviction_and_deletion_spare_snapshots_that_another_sandbox_refers_to() {
    let api = Api::light();
    api.create("a", json!({"keepLastSnapshots": {"count": 1}})).await.ok();
    api.stop("a").await;
    api.fork("a", json!({"name": "b"})).await.ok();
    for _ in 0..2 {
        api.resume("a").await.ok();
        api.stop("a").await;
    }
    assert_eq!(statuses(&api).await, [Created, Deleted, Created]);

    api.fork("a", json!({"name": "c"})).await.ok();
    api.delete("/v2/sandboxes/a?deleteOrphanSnapshots=true").await.ok();
    api.delete("/v2/sandboxes/b").await.ok();
    assert_eq!(statuses(&api).await, [Created, Deleted, Created]);

    api.switch(|s| s.stop_delay = Duration::from_millis(50)).await.unwrap();
    api.delete("/v2/sandboxes/c?deleteOrphanSnapshots=true").await.ok();
    until(async || statuses(&api).await == [Created, Deleted, Deleted]).await;
}
