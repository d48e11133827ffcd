//! What runs when, and how often.

use std::os::unix::net::UnixListener;

use sandyard_protocol::boot::{Config, Report};

use crate::agent::{Agent, running};
use crate::config::{plain, steps};
use crate::guest::Guest;

const COUNT: &str = "printf x >> count";
const WAIT: &str = "touch waiting; until test -e go; do sleep 0.02; done";

#[tokio::test]
async fn steps_run_once_for_each_boot() {
    let (mut guest, agent) = running();
    agent.boots(&steps(&[COUNT])).await;
    agent.boots(&steps(&[COUNT, COUNT])).await;
    assert_eq!(guest.read("/workspace/count"), "x", "a later config");

    guest.kill_server();
    Agent::start(&mut guest).boots(&steps(&[COUNT])).await;
    assert_eq!(guest.read("/workspace/count"), "x", "a restarted agent");

    guest.reboot(&[]);
    let agent = Agent::start(&mut guest);
    agent.boots(&Config { boot: "boot-2".into(), ..steps(&[COUNT]) }).await;
    assert_eq!(guest.read("/workspace/count"), "xx", "the next boot");

    agent.boots(&Config { vm: "vm-2".into(), boot: "boot-2".into(), ..steps(&[COUNT]) }).await;
    assert_eq!(guest.read("/workspace/count"), "xxx", "a fork that kept its memory");
}

#[tokio::test]
async fn a_failed_boot_resumes_at_the_first_step_that_has_not_succeeded_as_written() {
    let (guest, agent) = running();
    let [a, b, c, d] = ["a", "b", "c", "d"].map(|mark| format!("printf {mark} >> trail"));
    assert_eq!(agent.fails(&steps(&[&a, &b, &c, "false", &d])).await.step, "step-4");
    assert_eq!(agent.fails(&steps(&[&a, &b, &c, "false", &d])).await.step, "step-4");
    assert_eq!(guest.read("/workspace/trail"), "abc");
    agent.boots(&steps(&[&a, "printf B >> trail", &c, "true", &d])).await;
    assert_eq!(guest.read("/workspace/trail"), "abcBcd");
}

#[tokio::test]
async fn a_config_that_arrives_during_a_boot_is_used_if_that_boot_fails() {
    let (mut guest, agent) = running();
    let scripts = [WAIT, r#"printf "$TRY" >> tries; test "$TRY" = 2"#];
    agent.configure(&Config { env: vec![plain("TRY", "1")], ..steps(&scripts) }).await;
    guest.wait_until("test -e /workspace/waiting");
    let report = agent.configure(&Config { env: vec![plain("TRY", "2")], ..steps(&scripts) }).await;
    assert_eq!(report, Report::Running { step: "step-1".into() });

    guest.write("/workspace/go", "");
    assert_eq!(agent.outcome().await, Report::Done);
    assert_eq!(guest.read("/workspace/tries"), "12");
}

#[tokio::test]
async fn a_config_that_arrives_during_a_boot_that_succeeds_runs_nothing() {
    let (guest, agent) = running();
    agent.configure(&steps(&[WAIT])).await;
    agent.configure(&steps(&[COUNT])).await;
    guest.write("/workspace/go", "");
    assert_eq!(agent.outcome().await, Report::Done);
    assert!(!guest.has("/workspace/count"));
}

#[tokio::test]
async fn stale_locks_are_cleared_once_for_each_boot_and_live_ones_stay() {
    let (mut guest, agent) = running();
    let profile = "/home/dev/.config/chromium";
    guest.sh(&format!(
        "mkdir -p /tmp/.X11-unix {profile}; touch /tmp/.X1-lock /tmp/.X2-lock {profile}/Preferences
         for name in Lock Socket Cookie; do ln -s gone {profile}/Singleton$name; done"
    ));
    drop(UnixListener::bind(guest.path("/tmp/.X11-unix/X1")).unwrap());
    let _live = UnixListener::bind(guest.path("/tmp/.X11-unix/X2")).unwrap();

    agent.boots(&steps(&[])).await;
    let left = guest.sh(&format!("find /tmp {profile} ! -type d | sort"));
    assert_eq!(left, format!("{profile}/Preferences\n/tmp/.X11-unix/X2\n/tmp/.X2-lock"));

    guest.write("/tmp/.X1-lock", "");
    guest.kill_server();
    Agent::start(&mut guest).boots(&steps(&[])).await;
    assert!(guest.has("/tmp/.X1-lock"));
}

#[tokio::test]
async fn shared_memory_grows_where_that_is_allowed() {
    const SMALL: u64 = 64 << 20;
    let small = ["--size", &SMALL.to_string(), "--tmpfs", "/dev/shm"];
    let size = |guest: &mut Guest| guest.sh("echo $(($(stat -fc '%b * %S' /dev/shm)))").parse();

    let mut guest = Guest::with(&small);
    Agent::start(&mut guest).boots(&steps(&[])).await;
    assert_eq!(size(&mut guest), Ok(SMALL));
    assert!(guest.boot_log().contains("shared-memory (optional): failed"));

    let root = ["--uid", "0", "--gid", "0", "--cap-add", "CAP_SYS_ADMIN"];
    let mut guest = Guest::with(&[&small[..], &root].concat());
    Agent::start(&mut guest).boots(&steps(&[])).await;
    assert!(size(&mut guest).unwrap() > SMALL, "{}", guest.boot_log());
}

#[tokio::test]
async fn the_log_times_each_stage_and_stays_bounded() {
    let (mut guest, agent) = running();
    for _ in 0..150 {
        agent.fails(&steps(&["true", "seq 1000; exit 3"])).await;
    }
    let logs = guest.sh("cat /var/lib/sandyard/boot.log*");
    assert!(logs.len() < 280 << 10, "{}", logs.len());
    for entry in
        ["checkout: done in ", "step-1: already done", " ms: exited with status 3", "| 1000"]
    {
        assert!(logs.contains(entry), "{entry}");
    }
}
