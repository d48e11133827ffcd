//! `git http-backend`, a CGI program, behind basic authentication.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use axum::Router;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::request::Parts;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

#[derive(Clone)]
struct Site {
    root: PathBuf,
    authorization: Option<String>,
}

pub fn router(root: &Path, credentials: Option<(&str, &str)>) -> Router {
    let authorization = credentials
        .map(|(user, password)| format!("Basic {}", BASE64.encode(format!("{user}:{password}"))));
    Router::new().fallback(answer).with_state(Site { root: root.to_owned(), authorization })
}

async fn answer(State(site): State<Site>, request: Parts, body: Bytes) -> Response {
    if site.authorization.is_some_and(|wanted| wanted != text_of(&request, "authorization")) {
        let challenge = [(header::WWW_AUTHENTICATE, r#"Basic realm="git""#)];
        return (StatusCode::UNAUTHORIZED, challenge).into_response();
    }
    let answered = tokio::task::spawn_blocking(move || backend(&site.root, &request, &body)).await;
    answered.unwrap_or_else(|panic| Err(panic.into())).unwrap_or_else(|error| {
        (StatusCode::INTERNAL_SERVER_ERROR, format!("{error:#}")).into_response()
    })
}

fn backend(root: &Path, request: &Parts, body: &[u8]) -> Result<Response> {
    let mut git = crate::git(root);
    git.arg("http-backend").env("GIT_PROJECT_ROOT", root).envs([
        ("GIT_HTTP_EXPORT_ALL", "1"),
        ("REQUEST_METHOD", request.method.as_str()),
        ("PATH_INFO", request.uri.path()),
        ("QUERY_STRING", request.uri.query().unwrap_or_default()),
        ("CONTENT_TYPE", text_of(request, "content-type")),
        ("HTTP_CONTENT_ENCODING", text_of(request, "content-encoding")),
        ("HTTP_GIT_PROTOCOL", text_of(request, "git-protocol")),
    ]);
    // It exits non-zero when it refuses a request, and the refusal is in its output.
    let mut head = crate::feed(&mut git, body)?.stdout;
    let end = head.windows(4).position(|bytes| bytes == b"\r\n\r\n").context("no CGI header")?;
    let body = head.split_off(end + 4);

    let mut response = Response::builder();
    for (name, value) in str::from_utf8(&head)?.lines().filter_map(|line| line.split_once(": ")) {
        response = match name {
            "Status" => response.status(value.split(' ').next().unwrap_or_default()),
            _ => response.header(name, value),
        };
    }
    Ok(response.body(body.into())?)
}

fn text_of<'a>(request: &'a Parts, header: &str) -> &'a str {
    request.headers.get(header).and_then(|value| value.to_str().ok()).unwrap_or_default()
}
