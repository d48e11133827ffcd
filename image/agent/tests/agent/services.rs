//! Supervised services.

use std::time::{Duration, Instant};

use sandyard_protocol::boot::{Config, Purpose, Service};
use sandyard_protocol::scope::{ADMIN, EXEC, FILES, TERMINAL, TUNNEL};
use sandyard_protocol::services::{KEPT_LOG_BYTES, ServiceState};
use sandyard_protocol::tasks::OutputQuery;
use sandyard_protocol::user::{Error, TaskOutput};

use crate::agent::{Agent, running};
use crate::config::{plain, secret, steps};
use crate::files::assert_fails;
use crate::guest::{DEADLINE, Guest};

/// Notes the id of a child that ignores a polite request to end.
const STUBBORN: &str =
    "(trap '' TERM; echo $BASHPID >> $SANDYARD_SERVICE; exec sleep 600) & exec sleep 600";

pub fn service(name: &str, run: &str) -> Service {
    Service { name: name.into(), run: run.into(), port: None, public: false }
}

pub fn serving(services: &[Service]) -> Config {
    Config { services: services.into(), ..steps(&[]) }
}

/// Waits for the nth start of a [`STUBBORN`] service, and tells which of its children are alive.
fn alive_after(guest: &mut Guest, name: &str, starts: usize) -> Vec<bool> {
    guest.wait_until(&format!("test $(wc -l < /workspace/{name}) -ge {starts}"));
    let children = guest.read(&format!("/workspace/{name}"));
    children
        .lines()
        .map(|pid| guest.exec(&format!("grep -q . /proc/{pid}/cmdline")).0 == 0)
        .collect()
}

async fn follow(agent: &Agent, name: &str) -> TaskOutput {
    let query = OutputQuery { offset: None, follow: true };
    agent.user_with(&[EXEC]).service_logs(name, query).await.unwrap()
}

async fn read_until(log: &mut TaskOutput, end: &str) -> String {
    let mut text = String::new();
    while !text.contains(end) {
        let chunk = tokio::time::timeout(DEADLINE, log.next()).await.expect(&text);
        text.push_str(str::from_utf8(&chunk.unwrap().expect(&text)).unwrap());
    }
    text
}

#[tokio::test]
async fn they_start_once_a_workspace_has_booted_with_its_variables_and_their_port() {
    let (guest, agent) = running();
    let user = agent.user_with(&[EXEC]);
    let web = Service { port: Some(3000), ..service("web", "echo $A $PORT $PWD; sleep 600") };
    let config = |script| Config {
        env: vec![plain("A", "b")],
        services: vec![web.clone()],
        ..steps(&[script])
    };
    agent.fails(&config("false")).await;
    assert_eq!(user.services().await.unwrap()[0].state, ServiceState::Waiting);
    assert_fails(user.restart_service("web").await, 409, "boot");

    let mut log = follow(&agent, "web").await;
    agent.boots(&config("true")).await;
    assert_eq!(read_until(&mut log, "\n").await, "b 3000 /workspace\n");
    assert_eq!(user.services().await.unwrap()[0].state, ServiceState::Running);
    assert!(!agent.is_held().await, "neither a service nor its follower holds the VM open");
    drop(guest);

    let (_builder, agent) = running();
    agent.boots(&Config { purpose: Purpose::Build { scrub: Vec::new() }, ..config("true") }).await;
    assert_eq!(agent.user_with(&[EXEC]).services().await.unwrap(), []);
}

#[tokio::test]
async fn one_that_ends_is_started_again_ever_more_slowly() {
    let (_guest, agent) = running();
    let began = Instant::now();
    agent.boots(&serving(&[service("crash", "echo up; exit 3")])).await;
    let log = read_until(&mut follow(&agent, "crash").await, "in 1s\n").await;
    let run = |pause| format!("up\nsandyard: exited with status 3; starting again in {pause}\n");
    assert!(log.starts_with(&["250ms", "500ms", "1s"].map(run).concat()), "{log}");
    assert!(began.elapsed() >= Duration::from_millis(750));
    let status = agent.user_with(&[EXEC]).services().await.unwrap().remove(0);
    assert_eq!(status.last_exit.as_deref(), Some("exited with status 3"));
    assert!(status.restarts >= 2);
}

#[tokio::test]
async fn a_restart_ends_the_whole_group_first() {
    let (mut guest, agent) = running();
    let user = agent.user_with(&[EXEC]);
    agent.boots(&serving(&[service("web", STUBBORN)])).await;
    assert_eq!(alive_after(&mut guest, "web", 1), [true]);
    assert_eq!(user.restart_service("web").await.unwrap().restarts, 1);
    assert_eq!(alive_after(&mut guest, "web", 2), [false, true]);
    assert_fails(user.restart_service("other").await, 404, "other");

    let others = agent.user_with(&[ADMIN, FILES, TERMINAL, TUNNEL]);
    assert!(matches!(others.services().await, Err(Error::Unauthorized)));
    assert!(matches!(others.restart_service("web").await, Err(Error::Unauthorized)));
    let logs = others.service_logs("web", OutputQuery::default()).await;
    assert!(matches!(logs, Err(Error::Unauthorized)));
}

#[tokio::test]
async fn a_new_config_disturbs_only_those_that_it_changes() {
    let (mut guest, agent) = running();
    let [same, edited, removed] = ["same", "edited", "removed"].map(|name| service(name, STUBBORN));
    agent.boots(&serving(&[same.clone(), edited.clone(), removed])).await;
    for name in ["same", "edited", "removed"] {
        alive_after(&mut guest, name, 1);
    }
    let mut log = follow(&agent, "removed").await;

    let edited = Service { run: format!("{STUBBORN} 1"), ..edited };
    let config = serving(&[service("added", STUBBORN), edited, Service { public: true, ..same }]);
    agent.boots(&Config { env: vec![plain("A", "new")], ..config }).await;
    assert_eq!(alive_after(&mut guest, "added", 1), [true]);
    assert_eq!(alive_after(&mut guest, "edited", 2), [false, true]);
    assert_eq!(alive_after(&mut guest, "same", 1), [true]);
    assert_eq!(alive_after(&mut guest, "removed", 1), [false]);
    assert_eq!(log.next().await.unwrap(), None);
}

#[tokio::test]
async fn a_new_agent_ends_what_a_killed_one_left_running() {
    let (mut guest, agent) = running();
    agent.boots(&serving(&[service("web", STUBBORN)])).await;
    alive_after(&mut guest, "web", 1);
    guest.kill_server();
    Agent::start(&mut guest).boots(&serving(&[service("web", STUBBORN)])).await;
    assert_eq!(alive_after(&mut guest, "web", 2), [false, true]);
}

#[tokio::test]
async fn logs_are_redacted_and_bounded() {
    let (mut guest, agent) = running();
    let script = "until_there() { until test -e $1; do sleep 0.02; done; }
        printf 'key: hunter'; until_there rest; printf '2-secret!\n'
        until_there flood; seq 500000; touch flooded; sleep 600";
    let env = vec![secret("KEY", "hunter2-secret")];
    agent.boots(&Config { env, ..serving(&[service("web", script)]) }).await;
    let mut log = follow(&agent, "web").await;
    assert_eq!(read_until(&mut log, "key: ").await, "key: ");
    guest.write("/workspace/rest", "");
    assert_eq!(read_until(&mut log, "\n").await, "[redacted]!\n");

    guest.sh("touch /workspace/flood");
    guest.wait_until("test -e /workspace/flooded");
    let user = agent.user_with(&[EXEC]);
    let from_the_start = OutputQuery { offset: Some(0), follow: false };
    assert_fails(user.service_logs("web", from_the_start).await, 410, "dropped");
    let mut kept = user.service_logs("web", OutputQuery::default()).await.unwrap();
    let start = kept.offset();
    while let Ok(Some(_)) = kept.next().await {}
    assert!(start > 0 && kept.offset() - start <= KEPT_LOG_BYTES as u64);
}
