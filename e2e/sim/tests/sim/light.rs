//! Light mode's stand-in for the agent, seen through the operator's own client.

use std::time::{Duration, SystemTime};

use reqwest::StatusCode;
use sandyard_protocol::boot::{Config, Purpose, Report};
use sandyard_protocol::client::{Connector, Error};
use sandyard_protocol::launch::{PATH_PREFIX, PORT, start_args};
use sandyard_protocol::token::{ADMIN_SCOPE, Claims, SigningKey, Trust};
use serde_json::{Value, json};

use crate::api::Api;

fn path() -> String {
    format!("{PATH_PREFIX}abc")
}

fn trust(key: &SigningKey) -> Trust {
    Trust { audience: "ws".into(), public_keys: vec![key.public_key()] }
}

fn start(key: &SigningKey) -> Value {
    json!({"command": path(), "args": start_args(&trust(key))})
}

fn config(generation: u64) -> Config {
    Config {
        generation,
        vm: "a".into(),
        boot: "first".into(),
        purpose: Purpose::Workspace,
        env: Vec::new(),
        checkout: None,
        steps: Vec::new(),
        services: Vec::new(),
    }
}

fn refusal<T>(outcome: Result<T, Error>) -> Option<StatusCode> {
    let Err(Error::Status { status, .. }) = outcome else { return None };
    Some(status)
}

#[tokio::test]
async fn the_agent_must_be_uploaded_and_forks_inherit_it() {
    let (api, key) = (Api::light(), SigningKey::generate());
    api.create("a", json!({})).await.ok();
    assert_eq!(api.tell("a", "/cmd", start(&key)).await.error(), (400, "executable_not_found"));

    api.upload("a", &path(), &[7; 3 << 20]).await.ok();
    api.fork("a", json!({"name": "early"})).await.ok();
    api.stop("a").await;
    api.fork("a", json!({"name": "late"})).await.ok();
    assert_eq!(api.tell("early", "/cmd", start(&key)).await.error(), (400, "executable_not_found"));
    assert_eq!(api.run("late", start(&key)).await.0, 0);
}

#[tokio::test]
async fn the_agent_checks_tokens_and_generations_and_forgets_all_at_a_stop() {
    let (api, key) = (Api::light(), SigningKey::generate());
    let token = |scope| {
        key.mint(&Claims::new("ws", "", &[scope], SystemTime::now(), Duration::from_mins(10)))
    };
    let admin = token(ADMIN_SCOPE);
    api.create("a", json!({"ports": [PORT]})).await.ok();
    api.upload("a", &path(), b"").await.ok();
    let url = api.vm("a").await.url.unwrap();
    let connector = Connector::new().unwrap();
    let agent = connector.agent(&url).unwrap();
    assert_eq!(refusal(agent.health().await), Some(StatusCode::BAD_GATEWAY));

    api.run("a", start(&key)).await;
    let first = agent.health().await.unwrap();
    assert_eq!((&first.trust, first.generation), (&trust(&key).fingerprint(), 0));
    assert!(agent.gate_is_shut().await.unwrap());
    assert_eq!(agent.report(&admin).await.unwrap(), Report::Unconfigured);
    let as_user = agent.configure(&token("exec"), &config(1)).await;
    assert_eq!(refusal(as_user), Some(StatusCode::UNAUTHORIZED));
    assert_eq!(agent.configure(&admin, &config(2)).await.unwrap(), Report::Done);
    assert_eq!(refusal(agent.configure(&admin, &config(2)).await), Some(StatusCode::CONFLICT));

    // A running agent follows new trust, and keeps its config.
    api.run("a", start(&SigningKey::generate())).await;
    assert_eq!(refusal(agent.report(&admin).await), Some(StatusCode::UNAUTHORIZED));
    assert_eq!(agent.health().await.unwrap().generation, 2);

    api.stop("a").await;
    assert_eq!(refusal(agent.health().await), Some(StatusCode::GONE));
    api.resume("a").await.ok();
    assert_eq!(refusal(agent.health().await), Some(StatusCode::BAD_GATEWAY));
    api.run("a", start(&key)).await;
    let second = agent.health().await.unwrap();
    assert!(second.boot_id != first.boot_id && second.generation == 0);
}
