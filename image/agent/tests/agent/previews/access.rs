//! Who gets in, and what the app learns of it.

use std::time::{Duration, SystemTime};

use reqwest::Method;
use reqwest::header::{COOKIE, LOCATION, REFERRER_POLICY, SET_COOKIE};
use sandyard_protocol::routes::{HEALTH, INFO};
use sandyard_protocol::scope::{ADMIN, EXEC};
use sandyard_protocol::token::{Claims, SigningKey, Trust};
use secrecy::{ExposeSecret, SecretString};

use super::{Preview, seen, status, with_app};
use crate::agent::{AUDIENCE, admin_token, key, start_command, token, trust};
use crate::user::eventually;

fn lasting(seconds: u64, from: SystemTime) -> SecretString {
    key().mint(&Claims::new(AUDIENCE, "", &["preview:web"], from, Duration::from_secs(seconds)))
}

fn with_value(cookie: &str, token: &SecretString) -> String {
    format!("{}={}", cookie.split_once('=').unwrap().0, token.expose_secret())
}

#[tokio::test]
async fn a_link_becomes_a_cookie_that_opens_that_preview_and_nothing_else() {
    let (_guest, agent, _) = with_app().await;
    let (web, other) = (Preview::of(&agent, "web").await, Preview::of(&agent, "other").await);
    let answer = web.open_link(&web.token()).await;
    let header = |name| answer.headers()[&name].to_str().unwrap();
    assert_eq!(answer.status(), 303);
    assert_eq!([LOCATION, REFERRER_POLICY].map(header), ["/", "no-referrer"]);
    assert!(header(SET_COOKIE).ends_with("; HttpOnly; Secure; SameSite=None; Partitioned"));

    let cookie = web.cookie().await;
    assert_eq!(status(web.get("/").header(COOKIE, &cookie)).await, 200);
    assert_eq!(status(web.get("/")).await, 401);
    let (name, value) = cookie.split_once('=').unwrap();
    let others = other.cookie().await;
    assert!(!others.starts_with(name));
    for cookie in [&cookie, &with_value(&others, &value.into())] {
        assert_eq!(status(other.get("/").header(COOKIE, cookie)).await, 401);
    }
    let api = agent.request(Method::GET, INFO).header(COOKIE, &cookie).bearer_auth(value);
    assert_eq!(status(api).await, 401);
    for route in [HEALTH, INFO] {
        let request = web.get(route).header(COOKIE, &cookie);
        assert_eq!(status(request.bearer_auth(admin_token().expose_secret())).await, 404);
    }
}

#[tokio::test]
async fn no_other_token_opens_it_as_link_or_cookie() {
    let (_guest, agent, _) = with_app().await;
    let web = Preview::of(&agent, "web").await;
    let cookie = web.cookie().await;
    for (case, token) in [
        ("empty", "".into()),
        ("forged", token(&SigningKey::generate(), AUDIENCE, &["preview:web"])),
        ("expired", lasting(1, SystemTime::now() - Duration::from_secs(60))),
        ("another workspace's", token(&key(), "ws-2", &["preview:web"])),
        ("another preview's", token(&key(), AUDIENCE, &["preview:other"])),
        ("the API's", token(&key(), AUDIENCE, &[ADMIN, EXEC])),
        ("too powerful for a cookie", token(&key(), AUDIENCE, &["preview:web", EXEC])),
    ] {
        let answer = web.open_link(&token).await;
        assert!(answer.status() == 401 && !answer.headers().contains_key(SET_COOKIE), "{case}");
        let request = web.get("/").header(COOKIE, with_value(&cookie, &token));
        assert_eq!(status(request).await, 401, "{case}");
    }
}

#[tokio::test]
async fn a_cookie_in_use_ends_with_its_token_or_its_key() {
    let (mut guest, agent, _) = with_app().await;
    let web = Preview::of(&agent, "web").await;
    let cookie = web.cookie().await;
    let brief = with_value(&cookie, &lasting(1, SystemTime::now()));
    eventually("expired", async || status(web.get("/").header(COOKIE, &brief)).await == 401).await;
    assert_eq!(status(web.get("/").header(COOKIE, &cookie)).await, 200);
    let public_keys = vec![SigningKey::generate().public_key()];
    guest.sh(&start_command(&Trust { public_keys, ..trust() }));
    assert_eq!(status(web.get("/").header(COOKIE, &cookie)).await, 401);
}

#[tokio::test]
async fn the_app_neither_sees_nor_sets_a_token() {
    let (_guest, agent, _) = with_app().await;
    let (web, open) = (Preview::of(&agent, "web").await, Preview::of(&agent, "open").await);
    let (cookie, foreign) = (web.cookie().await, "sandyard-preview-00=of-another-workspace");
    for preview in [&web, &open] {
        let request = preview.get("/").header(COOKIE, format!("a=1;{cookie}; b=2"));
        let request = request.header(COOKIE, foreign).bearer_auth(admin_token().expose_secret());
        let seen = seen(request).await;
        assert_eq!((&*seen["cookie"], seen.get("authorization")), ("a=1; b=2", None));
    }
    assert_eq!(seen(open.get("/").bearer_auth("own")).await["authorization"], "Bearer own");
    // Also where it needs none, a link's token stays with the agent.
    assert_eq!(open.open_link(&web.token()).await.headers()[LOCATION], "/");

    let cookies = [foreign, "=sandyard-preview-00=x", "own=1; Path=/"];
    let answer = open.get("/answer").query(&cookies.map(|cookie| ("set-cookie", cookie)));
    let answer = answer.send().await.unwrap();
    assert_eq!(Vec::from_iter(answer.headers().get_all(SET_COOKIE)), ["own=1; Path=/"]);
}

#[tokio::test]
async fn other_sites_may_only_link_to_it_or_frame_it() {
    let (_guest, agent, _) = with_app().await;
    let web = Preview::of(&agent, "web").await;
    let (cookie, own) = (web.cookie().await, web.origin());
    let (own, elsewhere, neighbour) = (&*own, "https://example.test", "http://127.0.0.1:1");
    for (method, site, mode, origin, expected) in [
        (Method::GET, "cross-site", "navigate", "", 200),
        (Method::POST, "same-origin", "cors", own, 200),
        (Method::POST, "same-origin", "navigate", "null", 200),
        (Method::POST, "", "", own, 200),
        (Method::POST, "", "", "", 200),
        (Method::POST, "cross-site", "navigate", elsewhere, 403),
        (Method::POST, "same-site", "no-cors", neighbour, 403),
        (Method::GET, "same-site", "cors", neighbour, 403),
        (Method::GET, "cross-site", "no-cors", "", 403),
        (Method::DELETE, "", "", neighbour, 403),
        (Method::POST, "", "", "null", 403),
    ] {
        let headers = [("sec-fetch-site", site), ("sec-fetch-mode", mode), ("origin", origin)];
        let mut request = web.request(method.clone(), "/").header(COOKIE, &cookie);
        for (name, value) in headers.into_iter().filter(|(_, value)| !value.is_empty()) {
            request = request.header(name, value);
        }
        assert_eq!(status(request).await, expected, "{method} {headers:?}");
    }
    for (cookie, origin, expected) in [(&*cookie, neighbour, 403), ("a=b", own, 401)] {
        assert_eq!(web.socket(cookie, origin).await.err(), Some(expected));
    }
}
