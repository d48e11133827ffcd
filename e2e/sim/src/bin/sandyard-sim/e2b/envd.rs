//! envd, which runs in every sandbox: processes over the Connect protocol, and files.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::{Path, PathBuf};
use std::time::Duration;

use axum::body::{Body, Bytes, to_bytes};
use axum::extract::{Query, State};
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use futures::{Stream, StreamExt, stream};
use sandyard_sim::CommandView;
use serde::Deserialize;
use serde_json::{Value, json};

use super::edge::Target;
use super::error::{ApiError, Result, require};
use super::gate::header;
use super::record::TEAM;
use crate::cloud::Run;
use crate::guest::{self, Guest, Output, Refusal};
use crate::table::Sim;

const CONNECT_JSON: &str = "application/connect+json";

/// The flags of a frame.
const MESSAGE: u8 = 0;
const END_OF_STREAM: u8 = 2;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Start {
    process: Process,
    stdin: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Process {
    cmd: String,
    args: Vec<String>,
    envs: BTreeMap<String, String>,
    cwd: Option<PathBuf>,
}

pub async fn start(
    State(cloud): Sim,
    Extension(target): Extension<Target>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response> {
    require(header(&headers, "content-type") == CONNECT_JSON, "it must be a Connect stream")?;
    let message = body.get(5..).filter(|message| frame(MESSAGE, message) == body);
    let message = message.ok_or(ApiError::bad_request("the body is not one whole frame"))?;
    let Start { process, stdin } =
        serde_json::from_slice(message).map_err(ApiError::bad_request)?;
    require(stdin == Some(false), "standard input, which is the default, is not simulated")?;

    let Process { cmd: program, args, envs: env, cwd } = process;
    let sudo =
        header(&headers, "authorization") == format!("Basic {}", BASE64_STANDARD.encode("root:"));
    let timeout = header(&headers, "connect-timeout-ms").parse().ok().filter(|millis| *millis > 0);
    let asked = CommandView { program, args, env: env.clone(), sudo };
    let run = Run { asked, env, cwd, timeout: timeout.map(Duration::from_millis) };
    let (session, _) = target.reach(cloud).await?;
    let command = match cloud.run(TEAM, &session, run).await {
        Ok(Ok(command)) => command,
        Ok(Err(Refusal::Gone)) | Err(_) => return Err(ApiError::unreachable(&target.sandbox)),
        Ok(Err(refusal)) => {
            let error = json!({"code": "invalid_argument", "message": refusal.to_string()});
            return Ok(answer(stream::empty(), json!({"error": error})));
        }
    };

    let opening = [json!({"start": {"pid": 1}}), json!({"keepalive": {}})];
    let output = command.output().map(|Output { stream, text }| match stream {
        guest::Stream::Stdout => json!({"data": {"stdout": BASE64_STANDARD.encode(text)}}),
        guest::Stream::Stderr => json!({"data": {"stderr": BASE64_STANDARD.encode(text)}}),
    });
    let end = stream::once(async move {
        command.finished().await;
        let code = command.exit().map_or(-1, |exit| exit.code);
        let mut end = json!({"exited": true, "status": format!("exit status {code}")});
        // The protocol leaves out a zero.
        if code != 0 {
            end["exitCode"] = code.into();
        }
        json!({"end": end})
    });
    Ok(answer(stream::iter(opening).chain(output).chain(end), json!({})))
}

/// Even a failure comes under the status 200, in the last frame.
fn answer(events: impl Stream<Item = Value> + Send + 'static, last: Value) -> Response {
    let messages = events.map(|event| (MESSAGE, json!({"event": event})));
    let frames = messages.chain(stream::iter([(END_OF_STREAM, last)]));
    let frames =
        frames.map(|(flags, it)| Ok::<_, Infallible>(frame(flags, it.to_string().as_bytes())));
    ([("content-type", CONNECT_JSON)], Body::from_stream(frames)).into_response()
}

fn frame(flags: u8, message: &[u8]) -> Vec<u8> {
    let mut frame = vec![flags];
    frame.extend(u32::try_from(message.len()).unwrap_or(u32::MAX).to_be_bytes());
    frame.extend(message);
    frame
}

#[derive(Deserialize)]
pub struct File {
    path: PathBuf,
}

/// The file never gets a mode that lets it run.
pub async fn upload(
    State(cloud): Sim,
    Extension(target): Extension<Target>,
    Query(File { path }): Query<File>,
    headers: HeaderMap,
    body: Body,
) -> Result<Json<Value>> {
    let content = to_bytes(body, usize::MAX).await.map_err(ApiError::bad_request)?;
    let is_raw = header(&headers, "content-type") == "application/octet-stream";
    require(is_raw, "only application/octet-stream is simulated")?;
    let (_, guest) = target.reach(cloud).await?;
    match &*guest {
        // It has no tar to unpack it later.
        Guest::Light(_) if path.extension() == Some("gz".as_ref()) => {
            guest.unpack(Path::new("/"), content.into()).await
        }
        _ => guest.write(&path, 0o644, &content).await,
    }
    .map_err(ApiError::bad_request)?;
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    Ok(Json(json!([{"name": name, "path": path, "type": "file"}])))
}

pub async fn download(
    State(cloud): Sim,
    Extension(target): Extension<Target>,
    Query(File { path }): Query<File>,
) -> Result<Body> {
    target.reach(cloud).await?.1.read(path).await.map_err(|refusal| match refusal {
        Refusal::NotFound => ApiError::new(StatusCode::NOT_FOUND, refusal),
        _ => ApiError::bad_request(refusal),
    })
}
