//! What passes between a browser and the app.

use std::convert::Infallible;
use std::net::TcpListener;

use futures::channel::mpsc;
use futures::{SinkExt, StreamExt};
use reqwest::header::{
    CONTENT_SECURITY_POLICY, COOKIE, LOCATION, ORIGIN, REFRESH, X_FRAME_OPTIONS,
};
use reqwest::{Body, Method};
use sandyard_protocol::launch::{PREVIEW_PORTS, start_args};
use sandyard_protocol::scope::EXEC;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;

use super::{Preview, previewed, seen, serve_app, status, with_app};
use crate::agent::{Agent, running, trust};
use crate::guest::{AGENT, Guest};
use crate::services::serving;
use crate::tunnels::reserve_port;
use crate::user::eventually;

#[tokio::test]
async fn the_app_sees_a_visitor_on_localhost_over_one_connection() {
    let (_guest, agent, port) = with_app().await;
    let open = Preview::of(&agent, "open").await;
    let request = open.request(Method::POST, "/a%20b?c=d").header(ORIGIN, open.origin());
    let direct = seen(request.header("connection", "x-hop").header("x-hop", "1")).await;
    let names =
        [":uri", "host", "origin", "x-forwarded-host", "x-forwarded-proto", "x-forwarded-for"];
    let (host, origin) = (format!("localhost:{port}"), format!("http://localhost:{port}"));
    let expected = ["/a%20b?c=d", &host, &origin, &open.host, "http", "127.0.0.1"];
    assert_eq!(names.map(|name| &*direct[name]), expected);
    assert!(!direct.contains_key("x-hop"));

    let request =
        open.get("/").header(ORIGIN, "https://vm.test").header("x-forwarded-host", "vm.test");
    let request =
        request.header("x-forwarded-proto", "https").header("x-forwarded-for", "192.0.2.1");
    let relayed = seen(request).await;
    let expected = ["/", &host, &origin, "vm.test", "https", "192.0.2.1, 127.0.0.1"];
    assert_eq!(names.map(|name| &*relayed[name]), expected);

    let foreign = seen(open.get("/").header(ORIGIN, "https://example.test")).await;
    assert_eq!(foreign["origin"], "https://example.test");
    let peers = [&direct, &relayed, &foreign].map(|seen| &seen[":peer"]);
    assert!(peers[0] == peers[1] || peers[1] == peers[2], "{peers:?}");
}

#[tokio::test]
async fn no_request_line_leads_anywhere_but_to_the_app() {
    let (_guest, agent, app_port) = with_app().await;
    let open = Preview::of(&agent, "open").await;
    let (port, _reserved) = reserve_port();
    let targets = [format!("GET http://127.0.0.1:{port}"), format!("CONNECT 127.0.0.1:{port}")];
    for start in targets.iter().map(String::as_str).chain(["OPTIONS *", "GET //a"]) {
        let mut connection = TcpStream::connect(&open.host).await.unwrap();
        connection.write_all(format!("{start} HTTP/1.0\r\n\r\n").as_bytes()).await.unwrap();
        let mut answer = String::new();
        connection.read_to_string(&mut answer).await.unwrap();
        let from_the_app = answer.contains(&format!(r#""host":"localhost:{app_port}""#));
        assert!(from_the_app || answer.starts_with("HTTP/1.0 404"), "{start}: {answer}");
    }
}

#[tokio::test]
async fn answers_can_be_framed_and_lead_back_to_the_preview() {
    let (_guest, agent, port) = with_app().await;
    let open = Preview::of(&agent, "open").await;
    let request = open.get("/answer").query(&[
        ("location", &*format!("http://localhost:{port}/login?next=1")),
        ("x-frame-options", "DENY"),
        ("content-security-policy", "img-src *; frame-ancestors 'none'"),
    ]);
    let answer = request.send().await.unwrap();
    assert_eq!(answer.headers()[LOCATION], "/login?next=1");
    assert_eq!(answer.headers()[CONTENT_SECURITY_POLICY], "img-src *");
    assert!(!answer.headers().contains_key(X_FRAME_OPTIONS));
}

#[tokio::test]
async fn bodies_stream_and_only_those_with_the_cookie_hold_the_vm_open() {
    let (_guest, agent, _) = with_app().await;
    let open = Preview::of(&agent, "open").await;
    for (cookie, holds) in [("a=b".to_owned(), false), (open.cookie().await, true)] {
        let (mut pieces, body) = mpsc::unbounded::<Result<&str, Infallible>>();
        let request = open.request(Method::POST, "/echo").header(COOKIE, cookie);
        pieces.send(Ok("one")).await.unwrap();
        let mut answer = request.body(Body::wrap_stream(body)).send().await.unwrap();
        assert_eq!(answer.chunk().await.unwrap().unwrap(), "one");
        assert_eq!(agent.is_held().await, holds);
        pieces.send(Ok("two")).await.unwrap();
        drop(pieces);
        assert_eq!(answer.text().await.unwrap(), "two");
        eventually("idle", async || !agent.is_held().await).await;
    }
}

#[tokio::test]
async fn a_websocket_passes_and_holds_the_vm_open() {
    let (_guest, agent, _) = with_app().await;
    let web = Preview::of(&agent, "web").await;
    let mut socket = web.socket(&web.cookie().await, &web.origin()).await.unwrap();
    for length in [0, 125, 126, 1 << 16, 1 << 20] {
        let message = Message::binary(vec![7; length]);
        socket.send(message.clone()).await.unwrap();
        let mut data =
            (&mut socket).map(Result::unwrap).filter(|it| std::future::ready(it.is_binary()));
        assert!(data.next().await == Some(message));
    }
    assert!(agent.is_held().await);
    drop(socket);
    eventually("idle", async || !agent.is_held().await).await;
}

#[tokio::test]
async fn a_placeholder_stands_in_until_the_port_answers() {
    let (_guest, agent) = running();
    let (port, [socket, _other_family]) = reserve_port();
    agent.boots(&serving(&[previewed("<b>&", port, true)])).await;
    let preview = Preview::of(&agent, "<b>&").await;
    let answer = preview.get("/").send().await.unwrap();
    assert!(answer.status() == 503 && answer.headers()[REFRESH] == "1");
    let page = answer.text().await.unwrap();
    assert!(page.contains("Waiting for &lt;b&gt;&amp;") && !page.contains("<b>"), "{page}");

    serve_app(socket.listen(16).unwrap());
    assert_eq!(status(preview.get("/")).await, 200);

    // An edit holds at once.
    let own_port = preview.host.rsplit(':').next().unwrap().parse().unwrap();
    let edits =
        [(vec![previewed("a", port, false)], 401), (vec![previewed("a", own_port, true)], 508)];
    for (services, expected) in edits.into_iter().chain([(Vec::new(), 404)]) {
        agent.boots(&serving(&services)).await;
        assert_eq!(status(preview.get("/")).await, expected);
    }
}

#[tokio::test]
async fn the_nth_service_gets_the_nth_port_even_if_one_is_taken() {
    // These ports are fixed, so the test takes a loopback address that is its process's alone.
    let [_, high, middle, low] = std::process::id().to_be_bytes();
    let address = format!("127.{}.{middle}.{low}", high + 100);
    let _taken = TcpListener::bind((&*address, PREVIEW_PORTS[1])).unwrap();
    let mut guest = Guest::new();
    let start = format!("{AGENT} {} --listen={address}:7373", start_args(&trust()).join(" "));
    let agent = Agent::from_greeting(&guest.sh(&start));
    agent.boots(&serving(&["a", "b", "c", "d", "e"].map(|name| previewed(name, 1, false)))).await;
    let services = agent.user_with(&[EXEC]).services().await.unwrap();
    let ports: Vec<_> = services.iter().map(|service| service.preview_port).collect();
    assert_eq!(ports, [Some(7374), None, Some(7376), Some(7377), None]);
}
