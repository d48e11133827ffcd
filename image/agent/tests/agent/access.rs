//! Which scope opens which route, and what holds the VM open.

use std::collections::BTreeSet;
use std::process::Command;
use std::time::{Duration, SystemTime};

use reqwest::Method;
use sandyard_protocol::process::{Program, Start};
use sandyard_protocol::token::{Claims, SigningKey, Trust};
use sandyard_protocol::user::{Error, UserClient};
use sandyard_protocol::{routes, scope};
use secrecy::ExposeSecret;
use serde_json::Value;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::agent::{AUDIENCE, admin_token, key, start_command, token, trust};
use crate::guest::DEADLINE;
use crate::user::{eventually, refusal, to_end, workspace};

fn openapi() -> String {
    let printed = Command::new(env!("CARGO_BIN_EXE_sandyard-agent")).arg("openapi").output();
    String::from_utf8(printed.unwrap().stdout).unwrap()
}

#[test]
fn the_committed_openapi_document_is_current() {
    let committed = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/agent-openapi.json");
    assert!(openapi() == std::fs::read_to_string(committed).unwrap(), "run e2e/generate");
}

#[test]
fn every_schema_that_the_document_names_is_in_it() {
    let text = openapi();
    let document: Value = serde_json::from_str(&text).unwrap();
    for reference in text.split("\"$ref\": \"#").skip(1) {
        let (pointer, _) = reference.split_once('"').unwrap();
        assert!(document.pointer(pointer).is_some(), "{pointer}");
    }
}

#[tokio::test]
async fn each_route_opens_to_exactly_the_scopes_that_the_document_gives() {
    let (_guest, agent, _) = workspace().await;
    let all = [&scope::API[..], &[scope::ADMIN, scope::LOG, "preview:web"]].concat();
    let alone = all.iter().map(|&scope| vec![scope]);
    let all_but = |left_out| all.iter().copied().filter(|scope| scope != left_out).collect();
    let tokens: Vec<Vec<&str>> = alone.chain(all.iter().map(all_but)).collect();

    let document: Value = serde_json::from_str(&openapi()).unwrap();
    let paths = document["paths"].as_object().unwrap();
    assert!(paths.len() > 10);
    for (path, operations) in paths.iter().filter(|(path, _)| *path != routes::HEALTH) {
        for (method, operation) in operations.as_object().unwrap() {
            let method: Method = method.to_uppercase().parse().unwrap();
            let ways_in = operation["security"].as_array().expect(path).iter();
            let ways_in: Vec<BTreeSet<String>> =
                ways_in.map(|way| serde_json::from_value(way["token"].clone()).unwrap()).collect();
            for held in &tokens {
                let suffices = |way: &BTreeSet<String>| way.iter().all(|s| held.contains(&&**s));
                let is_narrow = *held == ["preview:web"] || *held == [scope::LOG];
                let opens =
                    ways_in.iter().any(|way| suffices(way) && !(way.is_empty() && is_narrow));
                let request = agent.request(method.clone(), path);
                let request = request.bearer_auth(token(&key(), AUDIENCE, held).expose_secret());
                let status = request.send().await.unwrap().status();
                assert_eq!(status != 401, opens, "{method} {path} with {held:?}: {status}");
            }
        }
    }
}

#[tokio::test]
async fn the_client_tells_a_refusal_from_silence_and_keeps_tokens_off_plain_http() {
    let (mut guest, agent, user) = workspace().await;
    assert_eq!(refusal(agent.user_with(&["exec", "files", "terminal"]).ssh().await), 401);
    assert_eq!(refusal(agent.user_with(&["preview:web"]).info().await), 401);
    let (_, mut output) = user.attach("main", Default::default(), None).await.unwrap();
    guest.kill_server();
    let error = loop {
        if let Err(error) = output.next().await {
            break error;
        }
    };
    assert!(matches!(error, Error::Unreachable(_)), "{error}");
    assert!(matches!(UserClient::new("http://a.test", admin_token()), Err(Error::Insecure(_))));
}

#[tokio::test]
async fn neither_expiry_nor_a_new_key_cuts_running_work() {
    let (mut guest, agent, _) = workspace().await;
    let claims = Claims::new(AUDIENCE, "", &["exec"], SystemTime::now(), Duration::from_secs(5));
    let user = UserClient::new(&format!("http://{}", agent.address), key().mint(&claims)).unwrap();
    let start = Start { program: Program::argv(["cat"]), tty: None };
    let (input, output) = user.exec_stream(&start).await.unwrap();
    eventually("it expires", async || matches!(user.info().await, Err(Error::Unauthorized))).await;
    let public_keys = vec![SigningKey::generate().public_key()];
    guest.sh(&start_command(&Trust { public_keys, ..trust() }));
    input.write(b"still here").await.unwrap();
    input.eof().await.unwrap();
    assert_eq!(to_end(output).await, ("still here".into(), Vec::new(), 0));
}

#[tokio::test]
async fn only_use_holds_the_vm_open() {
    let (mut guest, agent, user) = workspace().await;
    let idle_ms = async || agent.client().activity(&admin_token()).await.unwrap().idle_ms;
    eventually("looking does not count", async || {
        agent.client().health().await.unwrap();
        user.info().await.unwrap();
        user.tasks().await.unwrap();
        idle_ms().await > 300
    })
    .await;
    let (first, second) = (user.hold().await.unwrap(), user.hold().await.unwrap());
    drop(first);
    assert_eq!(idle_ms().await, 0);
    let released = std::time::Instant::now();
    drop(second);
    eventually("the hold ends", async || idle_ms().await > 0).await;
    assert!(u128::from(idle_ms().await) <= released.elapsed().as_millis() + 1);
    guest.assert_agent_memory_below(4);
}

#[tokio::test]
async fn a_connection_that_never_finishes_its_request_is_closed() {
    let (_guest, agent, _) = workspace().await;
    let mut stream = TcpStream::connect(&agent.address).await.unwrap();
    stream.write_all(b"GET /.sandyard/health HTTP/1.1\r\nHost").await.unwrap();
    tokio::time::timeout(DEADLINE, stream.read_to_end(&mut Vec::new())).await.unwrap().unwrap();
}
