//! Commands and files.

use std::collections::BTreeMap;
use std::time::Duration;

use axum::Json;
use axum::body::to_bytes;
use axum::extract::{Path, Query, Request, State};
use axum::http::StatusCode;
use flate2::Compression;
use flate2::write::GzEncoder;
use futures::StreamExt;
use sandyard_protocol::launch::PATH_PREFIX;
use sandyard_sim::CommandView;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result};
use super::extract::{self, Body, WORKSPACE, check_path};
use super::sandbox::{TEAM, enter};
use crate::cloud::{Run, clock};
use crate::guest::{Guest, Refusal, Stream};
use crate::table::Sim;

const MAX_FILE_BYTES: usize = 8 << 20;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Execute {
    argv: Vec<String>,
    cwd: Option<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    timeout_seconds: Option<u64>,
    max_output_bytes: Option<usize>,
}

#[derive(Deserialize)]
pub struct Place {
    path: String,
}

pub async fn execute(
    State(cloud): Sim,
    Path(id): Path<String>,
    Body(Execute { mut argv, cwd, env, timeout_seconds, max_output_bytes }): Body<Execute>,
) -> Result<Json<Value>> {
    let (seconds, max_bytes) =
        (timeout_seconds.unwrap_or(120), max_output_bytes.unwrap_or(1 << 18));
    let is_within_limits = (1..=64).contains(&argv.len())
        && argv.iter().all(|word| (1..=8192).contains(&word.len()))
        && (1..=900).contains(&seconds)
        && (1..=1 << 20).contains(&max_bytes);
    if !is_within_limits {
        return Err(ApiError::invalid("argv, timeoutSeconds or maxOutputBytes is out of range"));
    }
    cwd.as_deref().map(check_path).transpose()?;
    let (session, guest) = enter(cloud, &id).await?;
    if let Guest::Light(_) = *guest {
        pretend(&guest, &mut argv).await?;
    }

    let (program, timeout) = (argv.remove(0), Duration::from_secs(seconds));
    let run = Run {
        asked: CommandView { program, args: argv, env: env.clone(), sudo: false },
        env: [("HOME".to_owned(), WORKSPACE.to_owned())].into_iter().chain(env).collect(),
        cwd: cwd.map(Into::into),
        timeout: Some(timeout),
    };
    let (mut stdout, mut stderr) = (String::new(), String::new());
    let (exit_code, timed_out) = match cloud.run(TEAM, &session, run).await? {
        Err(Refusal::NotFound) => (127, false),
        started => {
            let command = started?;
            for output in command.output().collect::<Vec<_>>().await {
                match output.stream {
                    Stream::Stdout => stdout += &output.text,
                    Stream::Stderr => stderr += &output.text,
                }
            }
            let exit = command.exit().ok_or(Refusal::Gone)?;
            (exit.code, exit.at >= command.started_at + clock::millis(timeout))
        }
    };
    let head = |text: &str| text[..text.floor_char_boundary(max_bytes)].to_owned();
    Ok(Json(json!({"result": {
        "stdout": head(&stdout),
        "stderr": head(&stderr),
        "exitCode": exit_code,
        "timedOut": timed_out,
        "stdoutTruncated": stdout.len() > max_bytes,
        "stderrTruncated": stderr.len() > max_bytes,
    }})))
}

/// A light guest runs nothing. So `env` is passed over, and any other program that is handed the
/// agent's path is taken to put it there.
async fn pretend(guest: &Guest, argv: &mut Vec<String>) -> Result<()> {
    if argv.len() > 1 && argv[0] == "/usr/bin/env" {
        argv.remove(0);
    } else if let Some(agent) = argv[1..].iter().find(|word| word.starts_with(PATH_PREFIX)) {
        put(guest, agent, &[]).await?;
    }
    Ok(())
}

pub async fn write(
    State(cloud): Sim,
    Path(id): Path<String>,
    Query(Place { path }): Query<Place>,
    request: Request,
) -> Result<StatusCode> {
    let content = extract::read(request, "application/octet-stream", MAX_FILE_BYTES).await?;
    check_path(&path)?;
    let (_, guest) = enter(cloud, &id).await?;
    // No parent is made.
    size_of(&guest, path.rsplit_once('/').unwrap_or_default().0).await?;
    put(&guest, &path, &content).await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn stat(
    State(cloud): Sim,
    Path(id): Path<String>,
    Query(Place { path }): Query<Place>,
) -> Result<Json<Value>> {
    check_path(&path)?;
    let (_, guest) = enter(cloud, &id).await?;
    let size = size_of(&guest, &path).await?;
    Ok(Json(json!({"file": {
        "path": path,
        "kind": if size.is_some() { "file" } else { "dir" },
        "isSymbolicLink": false,
        "size": size.unwrap_or_default(),
        "mtimeMs": clock::now(),
    }})))
}

/// `None` for a folder.
async fn size_of(guest: &Guest, path: &str) -> Result<Option<usize>> {
    if path == WORKSPACE {
        return Ok(None);
    }
    match guest.read(path.into()).await {
        Err(Refusal::Failed(_)) => Ok(None),
        file => Ok(Some(to_bytes(file?, usize::MAX).await.map_err(|_| Refusal::Gone)?.len())),
    }
}

async fn put(guest: &Guest, path: &str, content: &[u8]) -> std::result::Result<(), Refusal> {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o644);
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
    tar.append_data(&mut header, path.trim_start_matches('/'), content)?;
    guest.unpack("/".as_ref(), tar.into_inner()?.finish()?.into()).await
}
