//! Who gets in, and what the API says to bad requests.

use std::time::{Duration, SystemTime};

use reqwest::{Method, RequestBuilder, StatusCode};
use sandyard_protocol::boot::{Config, MAX_CONFIG_BYTES, Report};
use sandyard_protocol::client::Error;
use sandyard_protocol::token::{ADMIN_SCOPE, Claims, SigningKey};
use sandyard_protocol::{ErrorBody, Info, routes};
use secrecy::ExposeSecret;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::TcpStream;

use crate::agent::{AUDIENCE, admin_token, key, running, token};
use crate::config::steps;
use crate::guest::DEADLINE;

const UNKNOWN: &str = "/.sandyard/v1/unknown";

/// All of an answer but its date.
async fn answer(request: RequestBuilder) -> (StatusCode, String, String) {
    let mut response = request.send().await.unwrap();
    response.headers_mut().remove("date");
    let mut headers: Vec<_> = response.headers().iter().map(|pair| format!("{pair:?}")).collect();
    headers.sort();
    (response.status(), headers.concat(), response.text().await.unwrap())
}

async fn status(request: RequestBuilder) -> StatusCode {
    request.send().await.unwrap().status()
}

#[tokio::test]
async fn every_refusal_is_the_same_401() {
    let (_guest, agent) = running();
    let refusal = answer(agent.request(Method::GET, routes::INFO)).await;
    assert_eq!((refusal.0, &*refusal.2), (StatusCode::UNAUTHORIZED, r#"{"error":"unauthorized"}"#));

    let minute = Duration::from_secs(60);
    let expired = Claims::new(AUDIENCE, "", &[ADMIN_SCOPE], SystemTime::now() - 2 * minute, minute);
    let bad_tokens = [
        ("foreign", token(&key(), "ws-2", &[ADMIN_SCOPE])),
        ("forged", token(&SigningKey::generate(), AUDIENCE, &[ADMIN_SCOPE])),
        ("expired", key().mint(&expired)),
        ("scopeless", token(&key(), AUDIENCE, &[])),
        ("extra segment", format!("{}.x", admin_token().expose_secret()).into()),
    ];
    for route in [routes::INFO, routes::CONFIG, routes::BOOT, UNKNOWN] {
        for method in [Method::GET, Method::PUT] {
            let request = || agent.request(method.clone(), route);
            assert_eq!(answer(request()).await, refusal, "missing, {method} {route}");
            let cookie = format!("token={}", admin_token().expose_secret());
            assert_eq!(answer(request().header("cookie", cookie)).await, refusal, "cookie");
            for (case, token) in &bad_tokens {
                let request = request().bearer_auth(token.expose_secret());
                assert_eq!(answer(request).await, refusal, "{case}, {method} {route}");
            }
        }
    }

    let exec = token(&key(), AUDIENCE, &["exec"]);
    for (method, route) in [(Method::PUT, routes::CONFIG), (Method::GET, routes::BOOT)] {
        let request = agent.request(method, route).bearer_auth(exec.expose_secret());
        assert_eq!(answer(request).await, refusal, "wrong scope, {route}");
    }
}

#[tokio::test]
async fn health_is_open_and_any_scope_opens_info() {
    let (_guest, agent) = running();
    let health = agent.client().health().await.unwrap();
    let exec = token(&key(), AUDIENCE, &["exec"]);
    let request = agent.request(Method::GET, routes::INFO).bearer_auth(exec.expose_secret());
    let info: Info = request.send().await.unwrap().json().await.unwrap();
    let version = env!("CARGO_PKG_VERSION").into();
    assert_eq!(info, Info { version, audience: AUDIENCE.into(), boot_id: health.boot_id });
    assert_eq!(agent.report().await, Report::Unconfigured);
}

#[tokio::test]
async fn a_refusal_does_not_wait_for_the_body() {
    let (_guest, agent) = running();
    let exec = token(&key(), AUDIENCE, &["exec"]);
    for token in ["nonsense", exec.expose_secret()] {
        let mut stream = BufReader::new(TcpStream::connect(&agent.address).await.unwrap());
        let headers = format!("Host: a\r\nAuthorization: Bearer {token}\r\nContent-Length: 999");
        let head = format!("PUT {} HTTP/1.1\r\n{headers}\r\n\r\n", routes::CONFIG);
        stream.write_all(head.as_bytes()).await.unwrap();
        let mut line = String::new();
        tokio::time::timeout(DEADLINE, stream.read_line(&mut line)).await.unwrap().unwrap();
        assert_eq!(line, "HTTP/1.1 401 Unauthorized\r\n");
    }
}

#[tokio::test]
async fn a_token_in_the_query_counts_only_on_a_websocket_upgrade() {
    let (_guest, agent) = running();
    let good = admin_token();
    let good = good.expose_secret();
    for (method, route, token, connection, upgrade, expected) in [
        (Method::GET, routes::INFO, good, "keep-alive, Upgrade", "WebSocket", 200),
        (Method::GET, routes::INFO, "nonsense", "upgrade", "websocket", 401),
        (Method::GET, routes::INFO, good, "keep-alive", "", 401),
        (Method::GET, routes::INFO, good, "keep-alive", "websocket", 401),
        (Method::GET, routes::INFO, good, "upgrade", "h2c", 401),
        (Method::PUT, routes::CONFIG, good, "upgrade", "websocket", 401),
    ] {
        let request = agent.request(method, route).query(&[("token", token)]);
        let request = request.header("connection", connection).header("upgrade", upgrade);
        assert_eq!(status(request).await, expected, "{route}, {connection}, {upgrade}");
    }
}

#[tokio::test]
async fn any_origin_may_call_but_never_with_cookies() {
    let (_guest, agent) = running();
    let from_a_page =
        |method| agent.request(method, routes::INFO).header("origin", "https://a.test");
    let preflight = from_a_page(Method::OPTIONS)
        .header("access-control-request-method", "GET")
        .header("access-control-request-headers", "authorization");
    let preflight = preflight.send().await.unwrap();
    assert!(preflight.status().is_success());
    assert_eq!(preflight.headers()["access-control-allow-headers"], "authorization");
    for response in [preflight, from_a_page(Method::GET).send().await.unwrap()] {
        assert_eq!(response.headers()["access-control-allow-origin"], "*");
        assert!(!response.headers().contains_key("access-control-allow-credentials"));
    }
}

#[tokio::test]
async fn a_generation_that_is_not_newer_is_refused() {
    let (guest, agent) = running();
    agent.fails(&Config { generation: 5, ..steps(&["false"]) }).await;
    for generation in [4, 5] {
        let late = Config { generation, ..steps(&["touch late"]) };
        let error = agent.client().configure(&admin_token(), &late).await.unwrap_err();
        assert!(matches!(error, Error::Status { status: StatusCode::CONFLICT, .. }), "{error}");
    }
    assert_eq!(agent.client().health().await.unwrap().generation, 5);
    assert!(!guest.has("/workspace/late"));
}

#[tokio::test]
async fn bad_requests_get_an_error_that_does_not_quote_them() {
    let (_guest, agent) = running();
    for (method, route, body, expected) in [
        (Method::GET, UNKNOWN, String::new(), 404),
        (Method::POST, routes::CONFIG, String::new(), 405),
        (Method::PUT, routes::CONFIG, r#"{"generation":"swordfish"}"#.to_owned(), 400),
        (Method::PUT, routes::CONFIG, " ".repeat(MAX_CONFIG_BYTES), 400),
        (Method::PUT, routes::CONFIG, " ".repeat(MAX_CONFIG_BYTES + 1), 413),
    ] {
        let request = agent.request(method, route).bearer_auth(admin_token().expose_secret());
        let response = request.body(body).send().await.unwrap();
        assert_eq!(response.status(), expected);
        let ErrorBody { error } = response.json().await.unwrap();
        assert!(!error.is_empty() && !error.contains("swordfish"), "{error}");
    }
}
