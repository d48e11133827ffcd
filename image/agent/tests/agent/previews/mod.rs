//! Previews. Guests share the host's loopback, so the app is a server of the tests' own.

mod access;
mod proxy;

use std::collections::HashMap;
use std::net::SocketAddr;

use axum::body::Body;
use axum::extract::{ConnectInfo, Query, Request};
use axum::http::header::{COOKIE, HOST, SET_COOKIE};
use axum::http::{HeaderName, HeaderValue};
use axum::response::{AppendHeaders, IntoResponse, Response};
use axum::routing::{any, get};
use axum::{Json, Router};
use futures::StreamExt;
use hyper_util::rt::TokioIo;
use reqwest::{Method, RequestBuilder};
use sandyard_protocol::boot::Service;
use sandyard_protocol::scope::{self, EXEC};
use sandyard_protocol::services::PREVIEW_LINK;
use secrecy::{ExposeSecret, SecretString};
use tokio::net::{TcpListener, TcpStream};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use tokio_tungstenite::tungstenite::handshake::server::create_response_with_body;
use tokio_tungstenite::tungstenite::protocol::Role;

use crate::agent::{AUDIENCE, Agent, key, running, token};
use crate::guest::{DEADLINE, Guest};
use crate::services::{service, serving};

type Socket = WebSocketStream<TcpStream>;

/// A browser's side of one preview.
struct Preview {
    name: String,
    host: String,
    http: reqwest::Client,
}

impl Preview {
    async fn of(agent: &Agent, name: &str) -> Self {
        let services = agent.user_with(&[EXEC]).services().await.unwrap();
        let port = services.iter().find(|service| service.name == name).unwrap().preview_port;
        let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).timeout(DEADLINE);
        let http = http.redirect(reqwest::redirect::Policy::none()).build().unwrap();
        Self { name: name.into(), host: format!("127.0.0.1:{}", port.unwrap()), http }
    }

    fn origin(&self) -> String {
        format!("http://{}", self.host)
    }

    fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.origin()))
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.request(Method::GET, path)
    }

    fn token(&self) -> SecretString {
        token(&key(), AUDIENCE, &[&scope::preview(&self.name)])
    }

    async fn open_link(&self, token: &SecretString) -> reqwest::Response {
        self.get(PREVIEW_LINK).query(&[("token", token.expose_secret())]).send().await.unwrap()
    }

    /// As `name=value`.
    async fn cookie(&self) -> String {
        let answer = self.open_link(&self.token()).await;
        answer.headers()[SET_COOKIE].to_str().unwrap().split(';').next().unwrap().to_owned()
    }

    async fn socket(&self, cookie: &str, origin: &str) -> Result<Socket, u16> {
        let mut request = format!("ws://{}/socket", self.host).into_client_request().unwrap();
        let headers = [("origin", origin), ("sec-websocket-protocol", "hmr"), ("cookie", cookie)];
        for (name, value) in headers {
            request.headers_mut().insert(name, value.parse().unwrap());
        }
        let connection = TcpStream::connect(&self.host).await.unwrap();
        match tokio_tungstenite::client_async(request, connection).await {
            Ok((socket, _)) => Ok(socket),
            Err(tokio_tungstenite::tungstenite::Error::Http(answer)) => Err(answer.status().into()),
            Err(error) => panic!("{error}"),
        }
    }
}

async fn status(request: RequestBuilder) -> u16 {
    request.send().await.unwrap().status().into()
}

/// The headers that the app got, with its `:uri` and the `:peer` that connected.
async fn seen(request: RequestBuilder) -> HashMap<String, String> {
    request.send().await.unwrap().error_for_status().unwrap().json().await.unwrap()
}

fn previewed(name: &str, port: u16, public: bool) -> Service {
    Service { port: Some(port), public, ..service(name, "sleep 600") }
}

/// An agent with the private previews `web` and `other` and the public one `open`, all of one app,
/// whose port comes last.
async fn with_app() -> (Guest, Agent, u16) {
    let (guest, agent) = running();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = listener.local_addr().unwrap().port();
    serve_app(listener);
    let [web, other] = ["web", "other"].map(|name| previewed(name, port, false));
    let services = [service("portless", "sleep 600"), web, other, previewed("open", port, true)];
    agent.boots(&serving(&services)).await;
    (guest, agent, port)
}

fn serve_app(listener: TcpListener) {
    let app = Router::new()
        .route("/answer", get(answer_with_the_headers_in_the_query))
        .route("/echo", any(async |body: Body| body))
        .route("/socket", get(echo_socket))
        .fallback(describe_request);
    let app = app.into_make_service_with_connect_info::<SocketAddr>();
    tokio::spawn(axum::serve(listener, app).into_future());
}

async fn answer_with_the_headers_in_the_query(
    Query(headers): Query<Vec<(String, String)>>,
) -> impl IntoResponse {
    AppendHeaders(headers)
}

async fn describe_request(
    ConnectInfo(peer): ConnectInfo<SocketAddr>,
    request: Request,
) -> Json<HashMap<String, String>> {
    let text = |(name, value): (&HeaderName, &HeaderValue)| {
        (name.to_string(), value.to_str().unwrap().to_owned())
    };
    let own = [(":uri".into(), request.uri().to_string()), (":peer".into(), peer.to_string())];
    Json(request.headers().iter().map(text).chain(own).collect())
}

/// As strict as a dev server about who is asking.
async fn echo_socket(mut request: Request) -> Response {
    let headers = request.headers();
    assert_eq!(headers["origin"], format!("http://{}", headers[HOST].to_str().unwrap()));
    assert!(!headers.contains_key(COOKIE));
    let mut response = create_response_with_body(&request, Body::empty).unwrap();
    let protocol = "sec-websocket-protocol";
    response.headers_mut().insert(protocol, headers[protocol].clone());
    let connection = hyper::upgrade::on(&mut request);
    tokio::spawn(async move {
        let connection = TokioIo::new(connection.await.unwrap());
        let socket = WebSocketStream::from_raw_socket(connection, Role::Server, None).await;
        let (sink, messages) = socket.split();
        messages.forward(sink).await.ok();
    });
    response
}
