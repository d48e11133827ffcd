//! Sealing a build, and checking the seal in a trial.

use sandyard_protocol::boot::{Config, Purpose, Stage};

use crate::agent::{Agent, running};
use crate::config::{plain, secret, steps};
use crate::guest::Guest;

const TOKEN: &str = "npm_0123456789";

fn build(scripts: &[&str]) -> Config {
    let env = vec![secret("TOKEN", TOKEN), secret("PIN", "1234567"), plain("MODE", "production")];
    Config {
        vm: "builder".into(),
        purpose: Purpose::Build { scrub: Vec::new() },
        env,
        ..steps(scripts)
    }
}

fn trial(builder: &str) -> Config {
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
