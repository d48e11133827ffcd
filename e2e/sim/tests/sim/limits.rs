//! What the vendor refuses, and what it reads back differently.

use reqwest::Method;
use serde_json::{Map, Value, json};

use crate::api::{Api, send};

#[tokio::test]
async fn each_limit_is_exact() {
    let api = Api::light();
    let tags = |n| Value::Object(Map::from_iter((0..n).map(|n| (format!("k{n}"), "v".into()))));
    let env = |bytes: usize| json!({"A": "x".repeat(bytes - r#"{"A":""}"#.len())});
    let ports = |n: u16| json!(Vec::from_iter(2000..2000 + n));
    let cases = [
        ("tags", tags(5), tags(6)),
        ("tags", json!({"k": "v".repeat(256)}), json!({"k": "v".repeat(257)})),
        ("tags", json!({"a-b_c": "v"}), json!({"a.b/c": "v"})),
        ("env", env(4096), env(4097)),
        ("ports", ports(15), ports(16)),
        ("ports", json!([1024]), json!([1023])),
        ("timeout", json!(1000), json!(999)),
        ("timeout", json!(86_400_000), json!(86_400_001)),
        ("resources", json!({"vcpus": 1}), json!({"vcpus": 3})),
        ("resources", json!({"vcpus": 8}), json!({"vcpus": 10})),
        ("resources", json!({"vcpus": 4, "memory": 8192}), json!({"vcpus": 4, "memory": 4096})),
        ("keepLastSnapshots", json!({"count": 10}), json!({"count": 11})),
        ("failoverRegions", json!(["sfo1"]), json!(["iad1"])),
        ("networkPolicy", json!({"allow": []}), json!({"mode": "custom", "allow": []})),
    ];
    for (n, (field, good, bad)) in cases.into_iter().enumerate() {
        let answer = api.create(&format!("n{n}"), json!({field: bad})).await;
        assert_eq!(answer.error(), (400, "bad_request"), "{field}: {bad}");
        api.create(&format!("n{n}"), json!({field: good})).await.ok();
    }
    for name in ["a.b", "", &"n".repeat(129)] {
        assert_eq!(api.create(name, json!({})).await.error(), (400, "bad_request"), "{name}");
    }
    assert!(api.create("big", json!({"env": env(4097)})).await.says("env payload too large"));
}

#[tokio::test]
async fn a_name_is_taken_until_its_sandbox_is_deleted() {
    let api = Api::light();
    api.create("a", json!({})).await.ok();
    for again in [api.create("a", json!({})).await, api.fork("a", json!({"name": "a"})).await] {
        assert_eq!(again.error(), (400, "bad_request"));
        assert!(again.says("already exists"));
    }
    api.delete("/v2/sandboxes/a").await.ok();
    api.create("a", json!({})).await.ok();
}

#[tokio::test]
async fn an_image_is_missing_then_preparing_then_ready() {
    let api = Api::light();
    let create = async || api.create("a", json!({"image": "dev:7"})).await;
    assert_eq!(create().await.error(), (404, "not_found"));
    api.switch(|s| s.preparing_images = vec!["dev:7".into()]).await.unwrap();
    assert_eq!(create().await.error(), (409, "image_not_ready"));
    api.switch(|s| s.images = std::mem::take(&mut s.preparing_images)).await.unwrap();
    assert!(
        create().await.ok()["sandbox"]["image"].as_str().unwrap().starts_with("t/p/dev@sha256:")
    );
}

#[tokio::test]
async fn keys_are_checked_and_accounts_kept_apart() {
    let api = Api::light();
    api.create("a", json!({})).await.ok();
    let status =
        async |key, path: &str| send(api.bare(Method::GET, path).bearer_auth(key)).await.status;
    let ours = "/v2/sandboxes/a?teamId=t&projectId=p";

    assert_eq!(status("any", ours).await, 200);
    assert_eq!(status("", ours).await, 401);
    assert_eq!(status("any", "/v2/sandboxes/a?teamId=other&projectId=p").await, 404);
    assert_eq!(status("any", "/v2/sandboxes/a?teamId=t&projectId=other").await, 404);
    assert_eq!(status("any", "/v2/sandboxes/a?teamId=t&project=p").await, 400);
    assert_eq!(status("any", "/v2/sandboxes?teamId=t&projectId=p").await, 400);
    assert_eq!(status("any", &api.session("a", "?teamId=other").await).await, 404);

    api.switch(|s| s.valid_key = Some("right".into())).await.unwrap();
    assert_eq!((status("any", ours).await, status("right", ours).await), (403, 200));
}

#[tokio::test]
async fn a_policy_reads_back_without_its_secrets_and_a_live_one_lasts_one_session() {
    let api = Api::light();
    let rule = json!({"transform": [{"headers": {"x-api-key": "hunter2"}}]});
    let policy = json!({"allow": {"api.example.com": [rule], "*": []}});
    let created = api.create("a", json!({"networkPolicy": policy})).await.ok();

    let mut expected = json!({"mode": "custom", "allowedDomains": ["*", "api.example.com"]});
    assert_eq!(created["sandbox"]["networkPolicy"], expected);
    expected["injectionRules"] =
        json!([{"domain": "api.example.com", "headerNames": ["x-api-key"]}]);
    assert_eq!(created["session"]["networkPolicy"], expected);

    let closed = json!({"mode": "deny-all"});
    let live = api.tell("a", "/network-policy", closed.clone()).await.ok();
    assert_eq!(live["session"]["networkPolicy"], closed);
    api.stop("a").await;
    assert_eq!(api.resume("a").await.ok()["session"]["networkPolicy"], expected);
}

#[tokio::test]
async fn an_update_keeps_routes_and_leaves_the_running_session_its_size() {
    let api = Api::light();
    let before = api.create("a", json!({"ports": [3000, 3001]})).await.ok();
    let change = json!({"ports": [3001, 3002], "resources": {"vcpus": 4}});
    send(api.request(Method::PATCH, "/v2/sandboxes/a").json(&change)).await.ok();

    let after = api.get("/v2/sandboxes/a").await.ok();
    assert_eq!(after["routes"][0], before["routes"][1]);
    assert_eq!(after["routes"][1]["port"], 3002);
    assert_eq!([&after["sandbox"]["vcpus"], &after["session"]["vcpus"]], [4, 2]);
}

#[tokio::test]
async fn a_system_route_can_come_first() {
    let api = Api::light();
    api.switch(|s| s.system_routes = true).await.unwrap();
    let routes = &api.create("a", json!({"ports": [3000]})).await.ok()["routes"];
    assert_eq!(routes[0]["system"], true);
    assert_eq!((&routes[1]["port"], routes[1].get("system")), (&json!(3000), None));
}
