//! Running commands and following them.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures::{Stream, StreamExt, stream};
use sandyard_sim::CommandView;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Sim;
use super::error::{ApiError, Result, require};
use super::extract::{Body, InSession, Query};
use crate::cloud::{Command, Exit, Run};
use crate::guest::{self, Output, Refusal};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    command: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    sudo: bool,
    cwd: Option<PathBuf>,
    timeout: Option<u64>,
    #[serde(default)]
    wait: bool,
    #[serde(default)]
    logs: bool,
}

pub async fn run(
    State(cloud): Sim,
    at: InSession,
    Body(request): Body<Request>,
) -> Result<Response> {
    let Request { command: program, args, env, sudo, cwd, timeout, wait, logs } = request;
    require(wait || !logs, "`logs` needs `wait`")?;
    let run = Run {
        env: if sudo { BTreeMap::new() } else { env.clone() },
        asked: CommandView { program, args, env, sudo },
        cwd,
        timeout: timeout.map(Duration::from_millis),
    };
    let command =
        cloud.run(&at.team, &at.session, run).await?.map_err(|refusal| match refusal {
            Refusal::NotFound => ApiError::new(
                StatusCode::BAD_REQUEST,
                "executable_not_found",
                "executable file not found in $PATH",
            ),
            _ => ApiError::refused("command_failed", refusal),
        })?;

    let started = json!({"command": describe(&command, None)});
    if !wait {
        return Ok(Json(started).into_response());
    }
    let output = stream::iter(logs.then(|| command.output())).flatten().map(log_record);
    let ended = stream::once(async move {
        command.finished().await;
        record(&command)
    });
    Ok(ndjson(stream::iter([started]).chain(output).chain(ended)))
}

#[derive(Deserialize)]
pub struct Wait {
    #[serde(default)]
    wait: bool,
}

pub async fn get(State(cloud): Sim, at: InSession, Query(how): Query<Wait>) -> Result<Json<Value>> {
    let command = cloud.lock().command(&at.team, &at.session, &at.command)?;
    if how.wait {
        command.finished().await;
    }
    Ok(Json(record(&command)))
}

pub async fn list(State(cloud): Sim, at: InSession) -> Result<Json<Value>> {
    let fleet = cloud.lock();
    let commands = fleet.running(&at.team, &at.session)?.boot.commands.iter().rev();
    let commands: Vec<_> = commands.map(|command| describe(command, command.exit())).collect();
    Ok(Json(json!({"commands": commands})))
}

pub async fn logs(State(cloud): Sim, at: InSession) -> Result<Response> {
    let command = cloud.lock().command(&at.team, &at.session, &at.command)?;
    Ok(ndjson(command.output().map(log_record)))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Kill {
    signal: i32,
}

pub async fn kill(State(cloud): Sim, at: InSession, Body(kill): Body<Kill>) -> Result<Json<Value>> {
    let command = cloud.lock().command(&at.team, &at.session, &at.command)?;
    let sent = command.signal(kill.signal).await;
    sent.map_err(|refusal| ApiError::refused("command_failed", refusal))?;
    Ok(Json(record(&command)))
}

fn record(command: &Command) -> Value {
    json!({"command": describe(command, command.exit())})
}

fn describe(command: &Command, exit: Option<Exit>) -> Value {
    let mut described = json!({
        "id": command.id,
        "name": command.program,
        "args": command.args,
        "cwd": command.cwd,
        "sessionId": command.session,
        "startedAt": command.started_at,
        "exitCode": exit.map(|exit| exit.code),
    });
    if let Some(exit) = exit {
        described["durationMs"] = exit.at.saturating_sub(command.started_at).into();
    }
    described
}

fn log_record(output: Output) -> Value {
    let stream = match output.stream {
        guest::Stream::Stdout => "stdout",
        guest::Stream::Stderr => "stderr",
    };
    json!({"stream": stream, "data": output.text})
}

fn ndjson(records: impl Stream<Item = Value> + Send + 'static) -> Response {
    let lines = records.map(|record| Ok::<_, Infallible>(format!("{record}\n")));
    let kind = [(header::CONTENT_TYPE, "application/x-ndjson")];
    (kind, axum::body::Body::from_stream(lines)).into_response()
}
