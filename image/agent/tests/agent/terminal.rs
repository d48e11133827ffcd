//! Terminals and their web page.

use reqwest::Method;
use sandyard_protocol::process::Size;
use sandyard_protocol::terminal::{MAX_TERMINALS, PAGE, SCROLLBACK_BYTES, Terminal};
use sandyard_protocol::user::{Input, Output, UserClient};

use crate::agent::{Agent, running, start_command, trust};
use crate::guest::Guest;
use crate::user::{SECRET, eventually, read_until, refusal, to_end, workspace};

async fn attach(user: &UserClient, name: &str) -> (Input, Output) {
    user.attach(name, Size::default(), None).await.unwrap()
}

#[tokio::test]
async fn it_is_the_users_login_shell_with_the_configs_variables() {
    let (guest, _agent, user) = workspace().await;
    guest.write("/home/dev/.profile", "PROFILE=read");
    let (input, mut output) = attach(&user, "main").await;
    input.write(b"echo $0 $USER $PROFILE $SECRET $TERM $PWD; exit 5\n").await.unwrap();
    read_until(&mut output, &format!("-sh dev read {SECRET} xterm-256color /workspace\r\n")).await;
    assert_eq!(to_end(output).await.2, 5);
    assert_eq!(user.terminals().await.unwrap(), []);
}

#[tokio::test]
async fn an_account_that_cannot_log_in_still_gets_a_shell() {
    let (guest, _agent, user) = workspace().await;
    guest.write("/etc/passwd", "dev:*:1000:1000::/home/dev:/bin/false\n");
    let (input, mut output) = attach(&user, "main").await;
    input.write(b"echo is$0\n").await.unwrap();
    read_until(&mut output, "is-bash").await;
}

#[tokio::test]
async fn it_survives_a_dropped_connection_and_replays_what_was_missed() {
    let (guest, agent, user) = workspace().await;
    let (input, mut output) = attach(&user, "main").await;
    let script = "A=kept; echo $A-1; until [ -e go ]; do sleep 0.02; done; echo $A-2; touch sent\n";
    input.write(script.as_bytes()).await.unwrap();
    read_until(&mut output, "kept-1").await;
    assert!(agent.is_held().await);
    let position = output.position();
    drop((input, output));
    eventually("a detached terminal holds nothing", async || !agent.is_held().await).await;
    guest.write("/workspace/go", "");
    eventually("it goes on", async || guest.has("/workspace/sent")).await;

    let (_, mut resumed) = user.attach("main", Size::default(), position.clone()).await.unwrap();
    assert!(!read_until(&mut resumed, "kept-2").await.contains("kept-1"));
    assert!(read_until(&mut attach(&user, "main").await.1, "kept-2").await.contains("kept-1"));

    user.end_terminal("main").await.unwrap();
    assert_eq!(to_end(resumed).await.2, 129);
    guest.write("/home/dev/.profile", "echo a new shell");
    let (_, mut output) = user.attach("main", Size::default(), position).await.unwrap();
    read_until(&mut output, "a new shell").await;
}

#[tokio::test]
async fn several_clients_share_one_shell_and_the_last_size_holds() {
    let (_guest, _agent, user) = workspace().await;
    let (input, mut first) = attach(&user, "pair").await;
    let (_, mut second) = user.attach("pair", Size { cols: 91, rows: 17 }, None).await.unwrap();
    let _other = attach(&user, "alone").await;
    input.write(b"stty size\n").await.unwrap();
    read_until(&mut first, "17 91").await;
    input.resize(Size { cols: 60, rows: 20 }).await.unwrap();
    input.write(b"stty size\n").await.unwrap();
    assert!(read_until(&mut second, "20 60").await.contains("17 91"));
    let terminal = |name: &str, attached| Terminal { name: name.into(), attached };
    assert_eq!(user.terminals().await.unwrap(), [terminal("alone", 1), terminal("pair", 2)]);
}

#[tokio::test]
async fn ctrl_c_works_even_if_the_agent_was_started_with_it_ignored() {
    let mut guest = Guest::new();
    let agent =
        Agent::from_greeting(&guest.sh(&format!("trap '' INT; {}", start_command(&trust()))));
    let (input, mut output) = attach(&agent.open_as("vm-1").await, "main").await;
    input.write(b"sh -c 'echo up$((1)); exec sleep 600'\n").await.unwrap();
    read_until(&mut output, "up1").await;
    input.write(b"\x03echo status $?\n").await.unwrap();
    read_until(&mut output, "status 130").await;
}

#[tokio::test]
async fn a_flood_waits_for_no_client_and_leaves_bounded_scrollback() {
    let (mut guest, _agent, user) = workspace().await;
    let (input, mut stalled) = attach(&user, "main").await;
    input.write(b"head -c 40000000 /dev/zero; echo end$((1)); touch done\n").await.unwrap();
    eventually("the flood ends", async || guest.has("/workspace/done")).await;
    let replayed = read_until(&mut attach(&user, "main").await.1, "end1").await;
    assert!((SCROLLBACK_BYTES - 100..SCROLLBACK_BYTES + 100).contains(&replayed.len()));
    guest.assert_agent_memory_below(10);
    read_until(&mut stalled, "end1").await;
}

#[tokio::test]
async fn limits_and_bad_requests() {
    let (_guest, _agent, user) = workspace().await;
    for name in ["a b", "a/b", "é", &"a".repeat(65)] {
        assert_eq!(refusal(user.attach(name, Size::default(), None).await), 422);
    }
    assert_eq!(refusal(user.end_terminal("absent").await), 404);
    for number in 0..MAX_TERMINALS {
        attach(&user, &number.to_string()).await;
    }
    assert_eq!(refusal(user.attach("more", Size::default(), None).await), 429);
}

#[tokio::test]
async fn the_page_is_open_and_opens_nothing_else() {
    let (_guest, agent) = running();
    let get = async |path: &str| agent.request(Method::GET, path).send().await.unwrap();
    let page = get(PAGE).await;
    assert_eq!(page.status(), 200);
    let policy = page.headers()["content-security-policy"].to_str().unwrap();
    assert!(policy.starts_with("default-src 'none'; script-src 'self';"), "{policy}");
    if cfg!(feature = "web") {
        assert_eq!(get(&format!("{PAGE}/xterm.mjs")).await.headers()["content-encoding"], "gzip");
    } else {
        assert!(page.text().await.unwrap().contains("cargo build-agent"));
    }
    for suffix in ["s", "/", "/..%2fv1%2finfo"] {
        assert_eq!(get(&format!("{PAGE}{suffix}")).await.status(), 401);
    }
}
