//! How a step runs, and what it is given.

use sandyard_protocol::boot::{Config, Failure, MAX_OUTPUT_BYTES, Stage};

use crate::agent::{Agent, running};
use crate::config::{plain, secret, steps};
use crate::guest::Guest;

fn pem() -> String {
    let body: String = (0..70).map(|line| format!("{}{line:04}\n", "MIIE".repeat(15))).collect();
    format!("-----BEGIN PRIVATE KEY-----\n{body}-----END PRIVATE KEY-----\n")
}

#[tokio::test]
async fn a_failure_gives_the_step_its_status_and_both_streams() {
    let (guest, agent) = running();
    let failure = agent.fails(&steps(&["echo out; echo err >&2; exit 3", "touch later"])).await;
    let (step, cause) = ("step-1".into(), "exited with status 3".into());
    assert_eq!(failure, Failure { stage: Stage::Step, step, cause, output: "out\nerr\n".into() });
    assert!(!guest.has("/workspace/later"));

    assert_eq!(agent.fails(&steps(&["false; true"])).await.cause, "exited with status 1");
    assert_eq!(agent.fails(&steps(&["false | true"])).await.cause, "exited with status 1");
    // It signals its whole group, which the agent is not in.
    assert_eq!(agent.fails(&steps(&["kill -KILL 0"])).await.cause, "was killed by signal 9");
}

#[tokio::test]
async fn sh_stands_in_for_a_missing_bash() {
    let mut guest = Guest::without("bash");
    let failure = Agent::start(&mut guest).fails(&steps(&["echo ${0##*/}; false; true"])).await;
    assert_eq!(failure.output, "sh\n");
}

#[tokio::test]
async fn a_step_inherits_the_agents_variables_under_the_configs() {
    let inherited = ["--setenv", "SSL_CERT_FILE", "/ca.pem", "--setenv", "MODE", "image"];
    let mut guest = Guest::with(&inherited);
    let script = r#"cat; echo "$PWD $HOME $SSL_CERT_FILE $MODE" > seen; printenv PATH > path"#;
    let config = Config { env: vec![plain("MODE", "config")], ..steps(&[script]) };
    Agent::start(&mut guest).boots(&config).await;
    assert_eq!(guest.read("/workspace/seen"), "/workspace /home/dev /ca.pem config\n");
    assert!(guest.read("/workspace/path").contains(":/usr/bin:"));
}

#[tokio::test]
async fn nine_kilobytes_of_variables_arrive_intact_and_touch_no_disk() {
    let (mut guest, agent) = running();
    let quotes = "it's \"quoted\" $HOME `id` \\n é\r\n\t".repeat(150);
    assert!(pem().len() + quotes.len() > 9 << 10);
    let env = vec![secret("KEY", &pem()), secret("QUOTES", &quotes)];
    let script = r#"printf %s "$KEY$QUOTES" > /dev/shm/seen; cat /proc/[0-9]*/cmdline > arguments"#;
    agent.boots(&Config { env, ..steps(&[script]) }).await;

    assert_eq!(guest.sh("cat /dev/shm/seen"), pem() + &quotes);
    guest.assert_not_on_disk("MIIEMIIE");
    guest.assert_not_on_disk("quoted");
}

#[tokio::test]
async fn a_bad_variable_is_named() {
    let (_guest, agent) = running();
    let longest = 32 * rustix::param::page_size() - "BIG=\0".len();
    for (name, value, why) in [
        ("NUL", "swordfish\0".to_owned(), "holds a NUL byte"),
        ("A=B", "swordfish".to_owned(), "name is not valid"),
        ("BIG", "x".repeat(longest + 1), "that Linux allows"),
    ] {
        let config = Config { env: vec![secret(name, &value)], ..steps(&["true"]) };
        let Failure { cause, .. } = agent.fails(&config).await;
        assert!(cause.contains(name) && cause.contains(why) && !cause.contains(&value), "{cause}");
    }
    agent
        .boots(&Config { env: vec![plain("BIG", &"x".repeat(longest))], ..steps(&["true"]) })
        .await;
}

#[tokio::test]
async fn secrets_are_redacted_from_the_report_and_the_log() {
    let (guest, agent) = running();
    let env = vec![secret("KEY", &pem()), secret("PIN", "swordfish\n"), plain("MODE", "debug")];
    let script = r#"echo "$KEY"; printf %s "$KEY" | tail -n 2 | sed 's/^/> /'
                    printf "${PIN:0:5}"; sleep 0.1; echo ${PIN:5} $MODE; false"#;
    let Failure { output, .. } = agent.fails(&Config { env, ..steps(&[script]) }).await;
    assert_eq!(output, "[redacted]\n\n> [redacted]\n> [redacted]\n[redacted] debug\n");
    assert!(guest.boot_log().contains("| [redacted] debug"));
    guest.assert_not_on_disk("MIIE");
    guest.assert_not_on_disk("swordfish");
}

#[tokio::test]
async fn a_background_child_outlives_its_step_and_is_reaped() {
    let (mut guest, agent) = running();
    let child = "(until test -e go; do sleep 0.02; done; seq 100000; touch lived) & echo $! > pid";
    agent.boots(&steps(&[child])).await;
    guest.write("/workspace/go", "");
    guest.wait_until("test -e /workspace/lived && test ! -e /proc/$(cat /workspace/pid)");
}

#[tokio::test]
async fn a_child_that_never_stops_printing_does_not_hold_its_step_open() {
    let (_guest, agent) = running();
    agent.boots(&steps(&["yes & sleep 0.1"])).await;
}

#[tokio::test]
async fn a_flood_of_output_takes_no_memory() {
    let (mut guest, agent) = running();
    let flood = steps(&["head -c 300M /dev/zero; echo end; false"]);
    let failure = agent.fails(&Config { env: vec![secret("KEY", &pem())], ..flood }).await;
    assert_eq!(failure.output.len(), MAX_OUTPUT_BYTES);
    assert!(failure.output.ends_with("end\n"));
    let server = guest.servers().remove(0);
    let peak_kib = guest.sh(&format!("grep VmHWM /proc/{server}/status | tr -dc 0-9"));
    assert!(peak_kib.parse::<u32>().unwrap() < 32 << 10, "{peak_kib}");
}
