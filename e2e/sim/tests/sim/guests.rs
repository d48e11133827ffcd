//! Real guests: their processes, their network and their end.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use axum::Router;
use axum::routing::get;
use reqwest::Method;
use rustix::process::{Pid, Signal, kill_process};
use sandyard_sim::VmState;
use serde_json::json;
use tokio::net::TcpListener;

use crate::api::{Api, BINARY, until};

/// A process that a guest left behind, and that ignores TERM. It holds a lock while it lives.
struct Straggler(fs::File);

impl Straggler {
    async fn start(api: &Api, name: &str) -> Self {
        api.shell(name, "exec 9> /lock; flock 9; trap '' TERM; setsid sleep 600 &").await;
        let lock = fs::File::open(api.vm(name).await.disk.unwrap().join("lock")).unwrap();
        let straggler = Self(lock);
        assert!(straggler.lives());
        straggler
    }

    fn lives(&self) -> bool {
        self.0.try_lock().is_err()
    }
}

async fn scratch(api: &Api, name: &str) -> PathBuf {
    api.vm(name).await.disk.unwrap().parent().unwrap().to_owned()
}

async fn serve(text: &'static str) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    let app = Router::new().route("/", get(async move || text));
    tokio::spawn(axum::serve(listener, app).into_future());
    port
}

#[tokio::test]
async fn a_stop_ends_every_process_with_term_then_kill_before_the_snapshot() {
    let api = Api::start(&[]);
    api.create("a", json!({})).await.ok();
    let straggler = Straggler::start(&api, "a").await;
    let polite = "trap 'echo bye > /last-words; exit' TERM; touch /trapped; sleep 600 & wait";
    api.tell("a", "/cmd", json!({"command": "sh", "args": ["-c", polite]})).await.ok();
    api.shell("a", "until [ -e /trapped ]; do sleep 0.01; done").await;
    let sleep = json!({"command": "sleep", "args": ["600"], "wait": true});
    let request = api.request(Method::POST, &api.session("a", "/cmd").await);
    let interrupted = request.json(&sleep).send().await.unwrap();

    api.stop("a").await;
    assert!(!straggler.lives());
    assert!(interrupted.text().await.unwrap().contains(r#""exitCode":143"#));
    let snapshot = api.snapshots().await.unwrap().remove(0).disk.unwrap();
    assert_eq!(fs::read_to_string(snapshot.join("last-words")).unwrap(), "bye\n");
}

#[tokio::test]
async fn a_delete_ends_the_guest_and_removes_its_disk() {
    let api = Api::start(&[]);
    api.create("a", json!({})).await.ok();
    let straggler = Straggler::start(&api, "a").await;
    let disk = api.vm("a").await.disk.unwrap();

    api.delete("/v2/sandboxes/a").await.ok();
    assert!(!straggler.lives());
    until(async || !disk.exists()).await;
}

#[tokio::test]
async fn guests_and_disks_go_with_the_simulator() {
    let api = Api::start(&[]);
    api.create("a", json!({})).await.ok();
    api.shell("a", "mkdir -p /cache/module && chmod -R a-w /cache").await;
    let (straggler, scratch) = (Straggler::start(&api, "a").await, scratch(&api, "a").await);

    drop(api);
    assert!(!straggler.lives());
    assert!(!scratch.exists());
}

#[tokio::test]
async fn guests_do_not_outlive_a_killed_simulator() {
    let api = Api::start(&[]);
    api.create("a", json!({})).await.ok();
    let (straggler, scratch) = (Straggler::start(&api, "a").await, scratch(&api, "a").await);

    kill_process(Pid::from_raw(api.pid().cast_signed()).unwrap(), Signal::KILL).unwrap();
    until(async || !straggler.lives()).await;
    fs::remove_dir_all(scratch).unwrap();
}

#[tokio::test]
async fn commands_get_their_variables_except_under_sudo() {
    let api = Api::start(&[]);
    api.create("a", json!({"env": {"A": "vm", "B": "vm"}})).await.ok();
    for (sudo, expected) in [(false, "vm own\n"), (true, "vm vm\n")] {
        let args = ["-c", "echo $A $B"];
        let command = json!({"command": "sh", "args": args, "env": {"B": "own"}, "sudo": sudo});
        assert_eq!(api.run("a", command).await, (0, expected.to_owned()));
    }
    assert_eq!(api.vm("a").await.commands[1].env["B"], "own");
}

#[tokio::test]
async fn commands_fail_as_the_vendors_do() {
    let api = Api::start(&[]);
    api.create("a", json!({})).await.ok();
    for (command, code) in [
        (json!({"command": "/no/such/program"}), "executable_not_found"),
        (json!({"command": "true", "cwd": "/no/such/folder"}), "command_failed"),
        (json!({"command": "true", "env": {"A": "x".repeat(1 << 20)}}), "command_failed"),
        (json!({"command": "true", "logs": true}), "bad_request"),
    ] {
        assert_eq!(api.tell("a", "/cmd", command).await.error(), (400, code));
    }
    let slow = json!({"command": "sleep", "args": ["600"], "timeout": 50});
    assert_eq!(api.run("a", slow).await.0, 137);
    assert_eq!(api.upload("a", "/usr/tool", b"").await.error(), (400, "write_file_failed"));
}

#[tokio::test]
async fn long_output_arrives_whole() {
    let api = Api::start(&[]);
    api.create("a", json!({})).await.ok();
    let output = api.shell("a", "yes €€€ | head -n 50000").await;
    assert!(output == "€€€\n".repeat(50_000), "got {} bytes", output.len());
}

#[tokio::test]
async fn a_guest_has_git_a_home_and_only_the_host_ports_on_offer() {
    let (offered, other) = (serve("from the host").await, serve("private").await);
    let api = Api::start(&["--host-port", &offered.to_string()]);
    api.create("a", json!({})).await.ok();

    assert_eq!(api.shell("a", &format!("curl -sS localhost:{offered}")).await, "from the host");
    api.shell("a", &format!("! curl -s 127.0.0.1:{other}")).await;
    api.shell("a", "git init -q ~/repo && touch /tmp/a /var/tmp/a && awk 'BEGIN {}'").await;
}

#[tokio::test]
async fn a_route_leads_into_the_guest_across_boots_and_wakes_nothing() {
    // The guest's end of an offered port serves as the program that listens in it.
    let port = serve("round trip").await;
    let api = Api::start(&[]);
    api.create("a", json!({"ports": [port]})).await.ok();
    let url = api.vm("a").await.url.unwrap();
    let visit = async || api.http.get(&url).send().await.unwrap();
    assert_eq!(visit().await.status(), 502);

    api.stop("a").await;
    assert_eq!(visit().await.status(), 410);
    assert_eq!(api.vm("a").await.state, VmState::Stopped);

    api.switch(|s| s.host_ports = vec![port]).await.unwrap();
    api.resume("a").await.ok();
    assert_eq!(visit().await.text().await.unwrap(), "round trip");
}

#[test]
fn without_bubblewrap_it_says_so_and_does_not_start() {
    let empty = tempfile::tempdir().unwrap();
    let mut sim = Command::new(BINARY);
    sim.args(["vercel", "--listen", "127.0.0.1:0"]);
    let output = sim.env("PATH", empty.path()).env("TMPDIR", empty.path()).output().unwrap();

    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("guests need bubblewrap"));
    assert_eq!(fs::read_dir(&empty).unwrap().count(), 0);
}
