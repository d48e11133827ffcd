//! What a guest can reach, and what is added to its requests on the way.

use sandyard_sim::MockInternet;
use serde_json::{Value, json};

use crate::api::Api;

const NAMES: [&str; 4] = ["a.test", "b.test", "x.b.test", "y.x.b.test"];

async fn guest_with(policy: Value) -> (Api, MockInternet) {
    let (api, mock) = (Api::start(&[]), MockInternet::start(&NAMES).await.unwrap());
    api.switch(|switches| switches.internet = Some(mock.internet.clone())).await.unwrap();
    api.create("a", json!({"networkPolicy": policy})).await.ok();
    (api, mock)
}

#[tokio::test]
async fn a_running_guest_reaches_what_its_policy_lists() {
    let (api, mock) = guest_with(json!({"mode": "deny-all"})).await;
    let script = format!("for it in {}; do curl -s https://$it; done; true", NAMES.join(" "));
    for (policy, reached) in [
        (json!({"mode": "allow-all"}), &NAMES[..]),
        (json!({"allow": ["a.test"]}), &NAMES[..1]),
        (json!({"allow": ["*.b.test"]}), &NAMES[2..]),
        (json!({"allow": {"a.test": [{"transform": [{"headers": {"k": "v"}}]}]}}), &NAMES[..1]),
        (json!({"allow": {"a.test": [], "*": []}}), &NAMES[..]),
        (json!({"allow": []}), &[]),
        (json!({}), &[]),
        (json!({"mode": "deny-all"}), &[]),
    ] {
        api.tell("a", "/network-policy", policy.clone()).await.ok();
        api.shell("a", &script).await;
        let hosts: Vec<_> = mock.take_requests().iter().map(|it| it["host"].clone()).collect();
        assert_eq!(hosts, reached, "{policy}");
    }
}

#[tokio::test]
async fn a_name_that_was_not_offered_leads_nowhere() {
    let (api, mock) = guest_with(json!({"mode": "allow-all"})).await;
    let script = "curl -s https://c.test; echo $?; \
                  curl -sk --resolve c.test:443:127.0.0.1 https://c.test; echo $?";
    // The name does not resolve, and then the handshake is cut.
    assert_eq!(api.shell("a", script).await, "6\n35\n");
    assert!(mock.take_requests().is_empty());
}

#[tokio::test]
async fn the_first_rule_that_matches_sets_its_headers() {
    let sent = json!({"headers": [{"key": {"exact": "X-Key"}, "value": {"exact": "dummy"}}]});
    let rules = json!([
        {"match": sent, "transform": [{"headers": {"X-Key": "real"}}]},
        {"transform": [{"headers": {"x-fallback": "yes"}}]},
    ]);
    let (api, mock) = guest_with(json!({"allow": {"a.test": rules, "*": []}})).await;
    for (call, key, fallback) in [
        ("-H 'x-key: dummy' -d body https://a.test", "real", false),
        ("-H 'x-key: mine' https://a.test", "mine", true),
        ("-H 'x-key: dummy' https://b.test", "dummy", false),
    ] {
        api.shell("a", &format!("curl -fsS {call}")).await;
        let seen = &mock.take_requests()[0];
        assert_eq!((&*seen["x-key"], seen.contains_key("x-fallback")), (key, fallback), "{call}");
    }
}

#[tokio::test]
async fn only_a_name_with_rules_is_signed_for_by_the_firewall() {
    let rules = json!([{"transform": [{"headers": {"k": "v"}}]}]);
    let (api, mock) = guest_with(json!({"allow": {"a.test": rules, "*": []}})).await;
    api.upload("a", "/mock.pem", mock.internet.certificate.as_bytes()).await.ok();
    let script = "for it in a b; do curl -s --cacert /mock.pem https://$it.test; echo $?; done";
    assert_eq!(api.shell("a", script).await, "60\n0\n");
}

#[tokio::test]
async fn a_rule_that_would_not_be_enforced_is_refused() {
    let api = Api::light();
    let transform = json!([{"headers": {"k": "v"}}]);
    for rule in [
        json!({}),
        json!({"forwardURL": "https://a.test"}),
        json!({"match": {"path": {"exact": "/"}}, "transform": transform}),
        json!({"transform": [{"headers": {"k": "two\nlines"}}]}),
    ] {
        let answer = api.create("a", json!({"networkPolicy": {"allow": {"a.test": [rule]}}})).await;
        assert_eq!(answer.error(), (400, "bad_request"), "{rule}");
    }
}
