//! Sealing a build, and checking the seal in a trial.

use sandyard_git_server::GitServer;
use sandyard_protocol::boot::{Config, Purpose, Stage, Timing};
use sandyard_protocol::scope;
use sandyard_protocol::tasks::OutputQuery;

use crate::agent::{Agent, admin_token, running};
use crate::config::{checkout, plain, secret, steps};
use crate::guest::Guest;

pub const TOKEN: &str = "npm_0123456789";

pub fn build(scripts: &[&str]) -> Config {
    let env = vec![secret("TOKEN", TOKEN), secret("PIN", "1234567"), plain("MODE", "production")];
    Config {
        vm: "builder".into(),
        purpose: Purpose::Build { scrub: Vec::new() },
        env,
        ..steps(scripts)
    }
}

pub fn trial(builder: &str) -> Config {
    Config { purpose: Purpose::Trial { builder: builder.into() }, ..steps(&["touch checked"]) }
}

#[tokio::test]
async fn a_trial_passes_only_on_a_disk_that_its_builder_sealed() {
    let (mut guest, agent) = running();
    let failure = agent.fails(&trial("builder")).await;
    assert_eq!(failure.stage, Stage::VerifySeal);
    assert_eq!(failure.cause, "the disk lacks the seal of builder");

    agent.boots(&build(&["echo $PIN $MODE > harmless; echo $TOKEN > /dev/shm/in-memory"])).await;
    guest.reboot(&[]);
    let agent = Agent::start(&mut guest);
    assert_eq!(
        agent.fails(&trial("other")).await.cause,
        "the disk was sealed by builder, not by other"
    );
    assert!(!guest.has("/workspace/checked"));
    agent.boots(&trial("builder")).await;
    assert!(guest.has("/workspace/checked"));
}

#[tokio::test]
async fn a_secret_left_on_the_disk_fails_the_build() {
    for (script, file) in [
        ("echo token=$TOKEN > ~/.npmrc", "/home/dev/.npmrc"),
        ("echo $TOKEN > /etc/old; touch -d 2001-01-01 /etc/old", "/etc/old"),
        ("(head -c 3000000 /dev/zero; echo $TOKEN) > big; mkfifo a-pipe", "/workspace/big"),
        ("ln -s $TOKEN link", "/workspace/link"),
        ("echo $TOKEN > $TOKEN.txt", "/workspace/[redacted].txt"),
    ] {
        let (_guest, agent) = running();
        let failure = agent.fails(&build(&[script])).await;
        assert_eq!(failure.stage, Stage::Seal);
        assert_eq!(failure.cause, format!("the value of TOKEN was left in {file}"));
        assert_eq!(agent.fails(&trial("builder")).await.stage, Stage::VerifySeal);
    }
}

#[tokio::test]
async fn neither_a_new_value_nor_a_reboot_hides_what_an_earlier_try_left() {
    let (mut guest, agent) = running();
    agent.fails(&build(&["echo $TOKEN > left; sleep 1.1; false"])).await;
    let rotated = Config { env: vec![secret("TOKEN", "npm_rotated")], ..build(&[]) };
    assert_eq!(agent.fails(&rotated).await.stage, Stage::Seal);

    guest.reboot(&[]);
    let rebooted = Config { boot: "boot-2".into(), ..build(&[]) };
    assert_eq!(Agent::start(&mut guest).fails(&rebooted).await.stage, Stage::Seal);
}

#[tokio::test]
async fn what_the_image_brought_and_what_is_in_memory_are_not_searched() {
    let mut guest = Guest::with(&["--tmpfs", "/run"]);
    guest.write("/etc/from-the-image", TOKEN);
    // Change times are compared in whole seconds.
    guest.sh("sleep 1.1");
    Agent::start(&mut guest).boots(&build(&["echo $TOKEN > /run/token"])).await;
}

#[tokio::test]
async fn a_file_that_cannot_be_searched_fails_the_build() {
    let (_guest, agent) = running();
    let failure = agent.fails(&build(&["touch closed; chmod 0 closed"])).await;
    assert!(failure.cause.starts_with("cannot search /workspace/closed"), "{failure:?}");
}

#[tokio::test]
async fn what_the_steps_left_running_is_ended_and_nothing_else() {
    let (mut guest, agent) = running();
    let bystander = guest.sh("sleep 600 >/dev/null 2>&1 & echo $!");
    let script = r#"
        sleep 600 & echo $! >> pids
        setsid -f sh -c 'sleep 600 & echo $! >> pids; wait'
        sh -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &
        sh -c 'trap "touch tidied; exit" TERM; echo $$ >> pids; sleep 600 & wait' &
        until test $(wc -l < pids) = 4; do sleep 0.02; done"#;
    agent.boots(&build(&[script])).await;
    guest.sh("for pid in $(cat /workspace/pids); do test ! -e /proc/$pid; done");
    guest.sh(&format!("grep -q sleeping /proc/{bystander}/status"));
    assert!(guest.has("/workspace/tidied"));
}

#[tokio::test]
async fn a_trial_tells_what_went_into_its_golden() {
    let server = GitServer::start(None).unwrap();
    let commit = server.commit("main", &[("README", "one")]).unwrap();
    let (mut guest, agent) = running();
    let own_commit = "git -c user.name=a -c user.email=a@b commit --allow-empty -m later";
    let checkout = checkout(&server.url(), None).checkout;
    agent.boots(&Config { checkout, ..build(&["sleep 0.2", own_commit]) }).await;
    assert!(agent.client().provenance(&admin_token()).await.is_err(), "it is no trial");

    guest.reboot(&[]);
    let agent = Agent::start(&mut guest);
    agent.boots(&trial("builder")).await;
    let told = agent.client().provenance(&admin_token()).await.unwrap();
    let names = |timings: &[Timing]| timings.iter().map(|it| it.name.clone()).collect::<Vec<_>>();
    assert_eq!(told.commit, Some(commit));
    assert_eq!(names(&told.steps), ["checkout", "step-1", "step-2"]);
    assert!(told.steps[1].millis >= 200);
    assert_eq!(names(&told.checks), ["step-1"]);
}

#[tokio::test]
async fn a_build_can_be_followed_without_its_secrets_and_a_workspace_cannot() {
    let (_guest, agent) = running();
    let (reader, query) =
        (agent.user_with(&[scope::LOG]), OutputQuery { offset: None, follow: true });
    agent.boots(&steps(&["echo private"])).await;
    assert!(reader.build_log(query).await.is_err());

    let (guest, agent) = running();
    agent
        .configure(&build(&["echo $TOKEN; until test -e go; do sleep 0.02; done; echo on >&2"]))
        .await;
    let mut log = agent.user_with(&[scope::LOG]).build_log(query).await.unwrap();
    let mut text = String::new();
    while let Some(bytes) = log.next().await.unwrap() {
        text.push_str(str::from_utf8(&bytes).unwrap());
        if text.ends_with("[redacted]\n") {
            guest.write("/workspace/go", "");
        }
    }
    assert!(
        text.contains("==> step-1\n[redacted]\non\n") && text.ends_with("==> seal\n"),
        "{text}"
    );
}
