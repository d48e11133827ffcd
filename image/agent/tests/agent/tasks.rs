//! Tasks.

use sandyard_protocol::exec::Status;
use sandyard_protocol::process::Program;
use sandyard_protocol::tasks::{KEPT_OUTPUT_BYTES, MAX_RUNNING, OutputQuery, TaskRequest};
use sandyard_protocol::user::{TaskOutput, UserClient};

use crate::agent::Agent;
use crate::user::{SECRET, binary, eventually, refusal, workspace};

fn request(script: &str, key: Option<&str>) -> TaskRequest {
    TaskRequest { program: Program::shell(script), idempotency_key: key.map(str::to_owned) }
}

async fn start(user: &UserClient, script: &str) -> String {
    user.start_task(&request(script, None)).await.unwrap().outcome.id
}

async fn follow(user: &UserClient, id: &str, offset: Option<u64>) -> TaskOutput {
    user.task_output(id, OutputQuery { offset, follow: true }).await.unwrap()
}

async fn rest(mut output: TaskOutput) -> Vec<u8> {
    let mut all = Vec::new();
    while let Some(chunk) = output.next().await.unwrap() {
        all.extend_from_slice(&chunk);
    }
    all
}

async fn ended(user: &UserClient, id: &str) {
    let status = async || user.task(id).await.unwrap().outcome.status;
    eventually("it ends", async || status().await != Status::Running).await;
}

#[tokio::test]
async fn a_task_runs_on_alone_and_its_output_resumes_from_an_offset() {
    let (guest, agent, user) = workspace().await;
    let data = binary(300_000);
    std::fs::write(guest.path("/workspace/data"), &data).unwrap();
    let script = "echo one; until [ -e go ]; do sleep 0.02; done; echo two >&2; cat data; exit 4";
    let id = start(&user, script).await;
    let mut output = follow(&user, &id, None).await;
    assert_eq!(output.next().await.unwrap().unwrap(), "one\n");
    let offset = output.offset();
    drop(output);
    assert!(agent.is_held().await);
    let so_far = user.task_output(&id, OutputQuery::default()).await.unwrap();
    assert_eq!(rest(so_far).await, b"one\n");

    let resumed = follow(&user, &id, Some(offset)).await;
    guest.write("/workspace/go", "");
    assert!(rest(resumed).await == [b"two\n", &data[..]].concat());
    let [task] = &user.tasks().await.unwrap()[..] else { panic!("not exactly one task") };
    assert_eq!((task.outcome.status, task.outcome.exit_code), (Status::Failed, Some(4)));
    assert_eq!((&*task.command, task.output_start, task.output_end), (script, 0, 300_008));
    assert!(!agent.is_held().await);
}

#[tokio::test]
async fn cancelling_ends_the_whole_group_and_leaves_an_ended_task_alone() {
    let (mut guest, _agent, user) = workspace().await;
    let id = start(&user, "trap '' TERM; sleep 600 & echo $! >child; echo up; wait").await;
    follow(&user, &id, None).await.next().await.unwrap();
    let outcome = user.cancel_task(&id).await.unwrap().outcome;
    assert_eq!((outcome.status, outcome.exit_code), (Status::Cancelled, Some(137)));
    guest.wait_for_end_of("child");

    let id = start(&user, "true").await;
    ended(&user, &id).await;
    assert_eq!(user.cancel_task(&id).await.unwrap().outcome.status, Status::Succeeded);
}

#[tokio::test]
async fn a_flood_keeps_its_end_and_a_reader_is_told_what_was_dropped() {
    let (mut guest, _agent, user) = workspace().await;
    let script = "until [ -e go ]; do sleep 0.02; done; head -c 199999996 /dev/zero; echo end";
    let id = start(&user, script).await;
    let mut slow = follow(&user, &id, Some(0)).await;
    guest.write("/workspace/go", "");
    ended(&user, &id).await;
    while let Ok(chunk) = slow.next().await {
        assert!(chunk.is_some(), "a body with a gap must not end well");
    }
    let start = 200_000_000 - KEPT_OUTPUT_BYTES as u64;
    let query = OutputQuery { offset: Some(slow.offset()), follow: true };
    let error = user.task_output(&id, query).await.unwrap_err();
    assert_eq!(error.to_string(), format!("the output before offset {start} has been dropped"));
    assert_eq!(refusal::<()>(Err(error)), 410);

    let kept = follow(&user, &id, None).await;
    assert_eq!(kept.offset(), start);
    let kept = rest(kept).await;
    assert!(kept.len() == KEPT_OUTPUT_BYTES && kept.ends_with(b"end\n"));
    guest.assert_agent_memory_below(14);
}

#[tokio::test]
async fn the_oldest_ended_tasks_give_up_their_output() {
    let (_guest, _agent, user) = workspace().await;
    for _ in 0..5 {
        ended(&user, &start(&user, "head -c 5000000 /dev/zero").await).await;
    }
    let tasks = user.tasks().await.unwrap();
    let dropped: Vec<_> = tasks.iter().map(|task| task.details_dropped).collect();
    assert_eq!(dropped, [false, false, false, false, true]);
}

#[tokio::test]
async fn a_key_starts_one_task_even_across_a_reboot() {
    let (mut guest, _agent, user) = workspace().await;
    let keyed = request("echo ran >>log; echo $SECRET; sleep 600", Some("k"));
    let id = user.start_task(&keyed).await.unwrap().outcome.id;
    assert_eq!(user.start_task(&keyed).await.unwrap().outcome.id, id);
    let mut other = keyed.clone();
    other.program.env.insert("A".into(), "b".into());
    assert_eq!(refusal(user.start_task(&other).await), 409);
    follow(&user, &id, None).await.next().await.unwrap();

    guest.reboot(&[]);
    let user = Agent::start(&mut guest).open_as("vm-1").await;
    assert_eq!(user.start_task(&keyed).await.unwrap().outcome.status, Status::Interrupted);
    assert_eq!(refusal(user.task_output(&id, OutputQuery::default()).await), 410);
    assert_eq!(guest.read("/workspace/log"), "ran\n");
    guest.assert_not_on_disk(SECRET);
}

#[tokio::test]
async fn limits_and_bad_requests() {
    let (_guest, _agent, user) = workspace().await;
    assert_eq!(refusal(user.start_task(&TaskRequest::default()).await), 422);
    assert_eq!(refusal(user.start_task(&request(&"#".repeat(1 << 20), None)).await), 413);
    assert_eq!(refusal(user.cancel_task("../info").await), 404);
    let mut id = String::new();
    for _ in 0..MAX_RUNNING {
        id = start(&user, "sleep 600").await;
    }
    let ahead = OutputQuery { offset: Some(1), follow: true };
    assert_eq!(refusal(user.task_output(&id, ahead).await), 416);
    assert_eq!(refusal(user.start_task(&request("true", None)).await), 429);
    user.cancel_task(&id).await.unwrap();
    start(&user, "true").await;
}
