//! Running commands, and unpacking archives. Either wakes a sandbox that lets it.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;

use axum::Json;
use axum::body::Body;
use axum::extract::{Path, Query, State};
use axum::http::header;
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use sandyard_sim::CommandView;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Sim;
use super::error::{ApiError, Result, require};
use super::gate::TEAM;
use super::sandboxes::{User, find, reach};
use crate::cloud::{Cloud, Command, Run};
use crate::guest::Stream;
use crate::traffic::drain;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Exec {
    cmd: Vec<String>,
    user: Option<User>,
    timeout_seconds: Option<u64>,
    #[serde(default)]
    stream: bool,
}

pub async fn exec(cloud: &'static Cloud, id: &str, exec: Exec) -> Result<Response> {
    require(exec.stream, "only a streamed exec is simulated")?;
    let (program, args) =
        exec.cmd.split_first().ok_or_else(|| ApiError::invalid("cmd is empty"))?;
    let (program, args, sudo) = (program.clone(), args.to_vec(), exec.user == Some(User::Root));
    let run = Run {
        asked: CommandView { program, args, env: BTreeMap::new(), sudo },
        env: BTreeMap::new(),
        cwd: None,
        timeout: exec.timeout_seconds.filter(|seconds| *seconds > 0).map(Duration::from_secs),
    };
    let command = cloud.run(TEAM, &reach(cloud, id).await?, run).await??;

    let start = json!({"type": "start", "processId": command.id, "replayed": false});
    let output = command.output().map(|output| match output.stream {
        Stream::Stdout => json!({"type": "stdout", "data": output.text}),
        Stream::Stderr => json!({"type": "stderr", "data": output.text}),
    });
    let exit = stream::once(async move {
        command.finished().await;
        let process = describe(&command);
        json!({"type": "exit", "state": process["state"], "exitCode": process["exitCode"]})
    });
    let events = stream::iter([start]).chain(output).chain(exit);
    let lines = events.map(|event| Ok::<_, Infallible>(format!("{event}\n")));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

pub async fn list(State(cloud): Sim, Path(sandbox): Path<String>) -> Result<Json<Value>> {
    let fleet = cloud.lock();
    let commands = find(&fleet, &sandbox)?.boot.commands.iter().rev();
    Ok(Json(json!({"items": commands.map(|command| describe(command)).collect::<Vec<_>>()})))
}

/// A signal is told as its negative.
fn describe(command: &Command) -> Value {
    let (state, exit_code) = match command.exit().map(|exit| exit.code) {
        None => ("running", None),
        Some(code @ 129..=192) => ("killed", Some(128 - code)),
        Some(code) => ("exited", Some(code)),
    };
    json!({"id": command.id, "object": "process", "state": state, "exitCode": exit_code})
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    path: PathBuf,
}

pub async fn unpack(
    State(cloud): Sim,
    Path(sandbox): Path<String>,
    Query(Folder { path }): Query<Folder>,
    archive: Body,
) -> Result<Json<Value>> {
    let entered = async {
        let id = find(&cloud.lock(), &sandbox)?.id.clone();
        Result::Ok(cloud.enter(TEAM, &reach(cloud, &id).await?).await?)
    };
    match entered.await {
        Ok((guest, _)) => guest.unpack(&path, archive).await?,
        Err(error) => {
            drain(archive).await;
            return Err(error);
        }
    }
    Ok(Json(json!({"path": path})))
}
