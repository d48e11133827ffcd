//! Each effect of a fault, and the call log.

use std::time::{Duration, Instant};

use reqwest::Method;
use sandyard_sim::{Effect, Fault, Op};
use serde_json::{Value, json};

use crate::api::{Api, HOUR, until};

async fn exists(api: &Api, name: &str) -> bool {
    api.vms().await.unwrap().iter().any(|vm| vm.name == name)
}

#[tokio::test]
async fn a_fault_strikes_only_its_turns_and_the_log_tells_them() {
    let api = Api::light();
    let effect = Effect::Status { status: 503, retry_after: None };
    api.fault(Fault { op: Some(Op::Get), skip: 1, times: Some(2), effect }).await.unwrap();
    api.create("a", json!({})).await.ok();
    for _ in 0..4 {
        api.get("/api/v2/sandboxes/a").await;
    }
    api.stop("a").await;
    api.resume("a").await.ok();
    api.fork("a", json!({"name": "b"})).await.ok();

    let calls = api.calls().await.unwrap();
    let calls = calls.iter().map(|c| (c.op, c.vm.as_deref().unwrap(), c.status.unwrap()));
    let gets = [200, 503, 503, 200].map(|status| (Op::Get, "a", status));
    let rest = [(Op::Stop, "a", 200), (Op::Resume, "a", 200), (Op::Fork, "b", 200)];
    assert_eq!(calls.collect::<Vec<_>>(), [&[(Op::Create, "a", 200)][..], &gets, &rest].concat());
    api.clear_calls().await.unwrap();
    assert_eq!(api.calls().await.unwrap(), []);
}

#[tokio::test]
async fn a_refused_call_has_no_effect() {
    let api = Api::light();
    let throttle = Effect::Status { status: 429, retry_after: Some(7200) };
    api.fault(Fault::once(Op::Create, throttle)).await.unwrap();
    api.fault(Fault { op: None, skip: 0, times: None, effect: Effect::Html(502) }).await.unwrap();

    let response = api.creation("a", json!({})).send().await.unwrap();
    assert_eq!(response.status(), 429);
    assert_eq!(response.headers()["retry-after"], "7200");
    let response = api.creation("a", json!({})).send().await.unwrap();
    assert_eq!(response.status(), 502);
    assert!(response.text().await.unwrap().starts_with("<html>"));
    assert!(!exists(&api, "a").await);

    api.clear_faults().await.unwrap();
    api.create("a", json!({})).await.ok();
    assert!(api.fault(Fault::once(Op::Get, Effect::Html(42))).await.is_err());
}

#[tokio::test]
async fn a_create_an_extension_and_a_command_take_effect_though_their_answers_are_lost() {
    let api = Api::light();
    for op in [Op::Create, Op::Extend, Op::Run] {
        api.fault(Fault::always(op, Effect::LoseAnswer)).await.unwrap();
    }
    api.creation("a", json!({})).send().await.unwrap_err();
    let deadline = api.vm("a").await.expires_at_ms.unwrap();
    for (route, body) in
        [("/extend-timeout", json!({"duration": 5000})), ("/cmd", json!({"command": "true"}))]
    {
        let request = api.request(Method::POST, &api.session("a", route).await);
        request.json(&body).send().await.unwrap_err();
    }

    let vm = api.vm("a").await;
    assert_eq!((vm.expires_at_ms, vm.commands.len()), (Some(deadline + 5000), 1));
    assert!(api.calls().await.unwrap().iter().all(|call| call.status.is_none()));
}

#[tokio::test]
async fn a_call_can_land_after_its_connection_was_cut() {
    let api = Api::light();
    for (name, delay) in [("much-later", HOUR), ("soon", Duration::from_millis(100))] {
        api.fault(Fault::once(Op::Create, Effect::LandLate(delay))).await.unwrap();
        api.creation(name, json!({})).send().await.unwrap_err();
    }
    until(async || exists(&api, "soon").await).await;
    assert!(!exists(&api, "much-later").await);
}

#[tokio::test]
async fn a_call_can_hang_or_be_slow() {
    let api = Api::light();
    api.fault(Fault::once(Op::Create, Effect::Hang)).await.unwrap();
    let mut hanging = tokio::spawn(api.creation("a", json!({})).send());
    until(async || exists(&api, "a").await).await;

    let delay = Duration::from_millis(300);
    api.fault(Fault::once(Op::Get, Effect::Delay(delay))).await.unwrap();
    let start = Instant::now();
    api.get("/v2/sandboxes/a").await.ok();
    assert!(start.elapsed() >= delay);
    assert!(tokio::time::timeout(delay, &mut hanging).await.is_err());
}

#[tokio::test]
async fn the_outcome_of_a_cut_stream_can_be_asked_for() {
    let api = Api::start(&[]);
    api.create("a", json!({})).await.ok();
    api.fault(Fault::once(Op::Run, Effect::CutStream)).await.unwrap();
    let path = api.session("a", "/cmd").await;
    let command = json!({"command": "sh", "args": ["-c", "exit 7"], "wait": true});
    let mut response = api.request(Method::POST, &path).json(&command).send().await.unwrap();

    let first: Value = serde_json::from_slice(&response.chunk().await.unwrap().unwrap()).unwrap();
    response.chunk().await.unwrap_err();
    let id = first["command"]["id"].as_str().unwrap();
    assert_eq!(api.get(&format!("{path}/{id}?wait=true")).await.ok()["command"]["exitCode"], 7);
}
