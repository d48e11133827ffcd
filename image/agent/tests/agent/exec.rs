//! Bounded commands, their receipts and their idempotency keys.

use reqwest::Method;
use sandyard_protocol::exec::{
    DEFAULT_OUTPUT_BYTES, EXEC, ExecRequest, HISTORY, MAX_COMMAND_CHARS, Receipt, Status,
};
use sandyard_protocol::user::UserClient;
use secrecy::ExposeSecret;

use crate::agent::{AUDIENCE, Agent, key, running, token};
use crate::guest::Guest;
use crate::user::{SECRET, eventually, refusal, workspace};

fn command(command: &str) -> ExecRequest {
    ExecRequest { command: command.into(), timeout_ms: Some(100_000), ..ExecRequest::default() }
}

fn keyed(key: &str, script: &str) -> ExecRequest {
    ExecRequest { idempotency_key: Some(key.into()), ..command(script) }
}

async fn run(user: &UserClient, script: &str) -> Receipt {
    user.exec(&command(script)).await.unwrap()
}

fn outcome(receipt: &Receipt) -> (Status, Option<i32>) {
    (receipt.outcome.status, receipt.outcome.exit_code)
}

#[tokio::test]
async fn a_command_runs_in_bash_without_a_profile_input_or_terminal() {
    let (guest, _agent, user) = workspace().await;
    for profile in [".bashrc", ".bash_profile", ".profile"] {
        guest.write(&format!("/home/dev/{profile}"), "echo profile");
    }
    let script = r#"false; cat; [[ -t 1 ]] || printf '%s é\r\n' "$PWD $SECRET"; echo err >&2"#;
    let receipt = run(&user, script).await;
    assert_eq!(receipt.stdout, format!("/workspace {SECRET} é\r\n"));
    assert_eq!((&*receipt.stderr, receipt.truncated), ("err\n", false));
    assert_eq!((&*receipt.command, &*receipt.cwd), (script, "/workspace"));
    assert_eq!(outcome(&receipt), (Status::Succeeded, Some(0)));
    assert!(receipt.outcome.completed_at.as_ref().unwrap() >= &receipt.outcome.started_at);
    assert_eq!(user.receipt(&receipt.outcome.id).await.unwrap(), receipt);

    guest.write("/workspace/a 'b' é/file", "");
    let elsewhere = ExecRequest { cwd: Some("a 'b' é".into()), ..command("pwd") };
    assert_eq!(user.exec(&elsewhere).await.unwrap().stdout, "/workspace/a 'b' é\n");
}

#[tokio::test]
async fn sh_stands_in_for_bash() {
    let mut guest = Guest::without("bash");
    let user = Agent::start(&mut guest).open_as("vm-1").await;
    assert!(run(&user, "echo $0").await.stdout.ends_with("/sh\n"));
}

#[tokio::test]
async fn a_failure_is_a_result() {
    let (_guest, _agent, user) = workspace().await;
    for (script, code) in [("exit 3", 3), ("exit 124", 124), ("kill -KILL $$", 137)] {
        assert_eq!(outcome(&run(&user, script).await), (Status::Failed, Some(code)));
    }
}

#[tokio::test]
async fn a_timeout_is_124_whether_term_or_kill_ended_it() {
    let (mut guest, _agent, user) = workspace().await;
    let brief = |script| ExecRequest { timeout_ms: Some(3000), ..command(script) };
    let polite = brief("trap 'echo bye; exit 0' TERM; sleep 600 & wait");
    let stubborn = brief("trap '' TERM; sleep 600 & echo $! >child; wait");
    let (polite, stubborn) = tokio::try_join!(user.exec(&polite), user.exec(&stubborn)).unwrap();
    assert_eq!(polite.stdout, "bye\n");
    for receipt in [polite, stubborn] {
        assert_eq!(outcome(&receipt), (Status::TimedOut, Some(124)));
    }
    guest.wait_for_end_of("child");
}

#[tokio::test]
async fn the_streams_share_one_budget() {
    let (_guest, _agent, user) = workspace().await;
    let exact = run(&user, "yes | head -c 100000; yes | head -c 31072 >&2").await;
    assert_eq!((exact.stdout.len(), exact.stderr.len(), exact.truncated), (100_000, 31_072, false));

    let noisy = "yes | head -c 1000000; echo why >&2";
    let cut = run(&user, noisy).await;
    assert_eq!((cut.stdout.len() + 4, &*cut.stderr), (DEFAULT_OUTPUT_BYTES, "why\n"));
    assert!(cut.truncated && cut.outcome.status == Status::Succeeded);

    let raised = ExecRequest { max_output_bytes: Some(2 << 20), ..command(noisy) };
    assert_eq!(user.exec(&raised).await.unwrap().stdout.len(), 1_000_000);
    let tiny = ExecRequest { max_output_bytes: Some(3), ..command("printf ééé") };
    assert_eq!(user.exec(&tiny).await.unwrap().stdout, "é");
}

#[tokio::test]
async fn a_flood_is_stopped_in_bounded_memory_and_says_so() {
    let (mut guest, _agent, user) = workspace().await;
    let receipt = run(&user, "yes >&2 & yes").await;
    assert!(receipt.stderr.ends_with("stopped after more than 32 MiB of output\n"));
    assert_eq!(receipt.stdout.len() + receipt.stderr.len(), DEFAULT_OUTPUT_BYTES);
    assert!(receipt.truncated && receipt.outcome.status == Status::Failed);
    guest.assert_agent_memory_below(10);
}

#[tokio::test]
async fn a_background_child_neither_holds_the_call_nor_dies_with_it() {
    let (mut guest, agent, user) = workspace().await;
    let child = "until [ -e go ]; do sleep 0.02; done; yes | head -c 1000000 && touch survived";
    assert_eq!(run(&user, &format!("({child}) & echo done")).await.stdout, "done\n");
    assert!(!agent.is_held().await);
    guest.sh("touch /workspace/go");
    guest.wait_until("test -e /workspace/survived");
}

#[tokio::test]
async fn a_key_runs_its_command_once_and_refuses_other_input() {
    let (guest, _agent, user) = workspace().await;
    let request = keyed("k", "echo ran | tee -a log");
    let (first, second) = tokio::try_join!(user.exec(&request), user.exec(&request)).unwrap();
    assert_eq!((&first, &*first.stdout), (&second, "ran\n"));
    assert_eq!(user.exec(&request).await.unwrap(), first);
    for other in [
        keyed("k", "echo other >>log"),
        ExecRequest { cwd: Some("/tmp".into()), ..request.clone() },
        ExecRequest { timeout_ms: Some(1), ..request.clone() },
    ] {
        assert_eq!(refusal(user.exec(&other).await), 409);
    }
    assert_eq!(guest.read("/workspace/log"), "ran\n");
}

#[tokio::test]
async fn a_caller_who_lost_the_answer_asks_again_by_key() {
    let (guest, agent, user) = workspace().await;
    let request = keyed("k", "echo ran >>log; until [ -e go ]; do sleep 0.02; done; echo done");
    tokio::select! {
        receipt = user.exec(&request) => panic!("{receipt:?}"),
        () = eventually("it runs", async || guest.has("/workspace/log")) => {}
    }
    assert_eq!(outcome(&user.receipts().await.unwrap()[0]), (Status::Running, None));
    assert!(agent.is_held().await);
    // Commands run side by side.
    run(&user, "touch go").await;
    assert_eq!(user.exec(&request).await.unwrap().stdout, "done\n");
    assert_eq!(guest.read("/workspace/log"), "ran\n");
}

#[tokio::test]
async fn only_outcomes_outlast_the_agent_and_nothing_runs_again() {
    let (mut guest, _agent, user) = workspace().await;
    let done = keyed("first-key", &format!("echo $SECRET {SECRET}; echo done >>log; exit 7"));
    let before = user.exec(&done).await.unwrap();
    let cut = keyed("k", "echo cut >>log; until [ -e go ]; do sleep 0.02; done; touch late");
    tokio::select! {
        receipt = user.exec(&cut) => panic!("{receipt:?}"),
        () = eventually("it runs", async || guest.read("/workspace/log").contains("cut")) => {}
    }
    guest.kill_server();
    // As after a power cut in the middle of a line.
    guest.sh(r#"printf '\n{"vm":"vm' >>/var/lib/sandyard/receipts.jsonl; touch /workspace/go"#);
    guest.wait_until("test -e /workspace/late");

    let user = Agent::start(&mut guest).open_as("vm-1").await;
    let after = user.exec(&done).await.unwrap();
    assert_eq!((after.outcome, &*after.stdout, after.details_dropped), (before.outcome, "", true));
    assert_eq!(outcome(&user.exec(&cut).await.unwrap()), (Status::Interrupted, None));
    assert_eq!(refusal(user.exec(&keyed("k", "true")).await), 409);
    assert_eq!(guest.read("/workspace/log"), "done\ncut\n");
    guest.assert_not_on_disk(SECRET);
    guest.assert_not_on_disk("first-key");
}

#[tokio::test]
async fn a_fork_does_not_inherit_receipts() {
    let (mut guest, agent, user) = workspace().await;
    let request = keyed("k", "echo ran >>log");
    user.exec(&request).await.unwrap();
    let with_memory = agent.open_as("vm-2").await;
    assert_eq!(with_memory.receipts().await.unwrap(), []);
    guest.reboot(&[]);
    let with_disk = Agent::start(&mut guest).open_as("vm-3").await;
    assert_eq!(with_disk.receipts().await.unwrap(), []);
    with_disk.exec(&request).await.unwrap();
    assert_eq!(guest.read("/workspace/log"), "ran\nran\n");
}

#[tokio::test]
async fn history_is_the_latest_100_in_bounded_memory_and_keys_outlast_it() {
    let (mut guest, _agent, user) = workspace().await;
    let request = keyed("k", "echo ran >>log");
    let first = user.exec(&request).await.unwrap();
    let mut ids = Vec::new();
    for _ in 0..=HISTORY {
        ids.push(run(&user, "yes | head -c 200000").await.outcome.id);
    }
    guest.assert_agent_memory_below(8);
    let history = user.receipts().await.unwrap();
    assert!(history.iter().map(|receipt| &receipt.outcome.id).eq(ids[1..].iter().rev()));
    assert!(!history[0].details_dropped && history[HISTORY - 1].details_dropped);
    assert_eq!(refusal(user.receipt(&ids[0]).await), 404);
    assert_eq!(user.exec(&request).await.unwrap().outcome, first.outcome);
    assert_eq!(guest.read("/workspace/log"), "ran\n");
}

#[tokio::test]
async fn the_file_of_receipts_is_compacted_without_losing_a_key() {
    let (mut guest, _agent, user) = workspace().await;
    let request = keyed("k", "echo ran >>log");
    user.exec(&request).await.unwrap();
    guest.sh("yes garbage | head -n 5000 | sed '1i\\\\' >>/var/lib/sandyard/receipts.jsonl");
    for _ in 0..2 {
        guest.reboot(&[]);
        let user = Agent::start(&mut guest).open_as("vm-1").await;
        run(&user, "true").await;
        user.exec(&request).await.unwrap();
    }
    assert!(guest.read("/var/lib/sandyard/receipts.jsonl").lines().count() < 10);
    assert_eq!(guest.read("/workspace/log"), "ran\n");
}

#[tokio::test]
async fn a_command_with_a_key_does_not_run_unless_its_receipt_is_saved() {
    let (mut guest, _agent, user) = workspace().await;
    run(&user, "chmod 400 /var/lib/sandyard/receipts.jsonl").await;
    assert_eq!(refusal(user.exec(&keyed("k", "touch keyed")).await), 500);
    run(&user, "touch unkeyed").await;
    assert_eq!(guest.sh("ls /workspace"), "unkeyed");
}

#[tokio::test]
async fn bad_requests_run_nothing_and_leave_no_receipt() {
    let (_guest, agent) = running();
    assert_eq!(refusal(agent.user_with(&["exec"]).exec(&command("true")).await), 503);
    let user = agent.open_as("vm-1").await;
    for request in [
        command(" \n "),
        command(&"#".repeat(MAX_COMMAND_CHARS + 1)),
        command("echo \0"),
        keyed("", "true"),
        keyed(&"k".repeat(257), "true"),
        ExecRequest { cwd: Some("/absent".into()), ..command("true") },
        ExecRequest { timeout_ms: Some(0), ..command("true") },
        ExecRequest { timeout_ms: Some(u64::MAX), ..command("true") },
        ExecRequest { max_output_bytes: Some(usize::MAX), ..command("true") },
    ] {
        assert_eq!(refusal(user.exec(&request).await), 422);
    }
    let token = token(&key(), AUDIENCE, &["exec"]);
    let misspelt = r#"{"command":"true","idempotency_key":"k"}"#.to_owned();
    for (body, status) in [(misspelt, 400), (" ".repeat((256 << 10) + 1), 413)] {
        let request = agent.request(Method::POST, EXEC).bearer_auth(token.expose_secret());
        assert_eq!(request.body(body).send().await.unwrap().status(), status);
    }
    assert_eq!(user.receipts().await.unwrap(), []);
    let longest = format!(" #{} ", "é".repeat(MAX_COMMAND_CHARS - 1));
    assert_eq!(run(&user, &longest).await.outcome.status, Status::Succeeded);
}
