//! Processes, each of which is one line for a shell.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use axum::http::StatusCode;
use futures::StreamExt;
use rustix::process::Signal;
use sandyard_sim::CommandView;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result, require};
use super::gate::At;
use super::record::{record, record_mut, time};
use super::standby;
use crate::cloud::{Cloud, Command, Error, Run};
use crate::guest::Stream;
use crate::table::Sim;

/// Of a longer output, only the end is kept.
const MAX_LOG_BYTES: usize = 64 << 10;
const DEFAULT_KEEP_ALIVE_SECONDS: u64 = 600;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Request {
    command: String,
    name: Option<String>,
    env: BTreeMap<String, String>,
    wait_for_completion: bool,
    pub keep_alive: bool,
    timeout: Option<u64>,
    restart_on_failure: bool,
    max_restarts: i64,
}

#[derive(Clone)]
pub struct Process {
    pub asked: Request,
    command: Arc<Command>,
    /// Kept here, since in light mode every command is over at once.
    status: &'static str,
}

impl Process {
    pub fn runs(&self) -> bool {
        self.status == "running"
    }

    fn pid(&self) -> &str {
        &self.command.id
    }

    async fn show(&self) -> Value {
        let (mut stdout, mut stderr, exit) = (String::new(), String::new(), self.command.exit());
        let outputs: Vec<_> = match exit {
            Some(_) => self.command.output().collect().await,
            None => Vec::new(),
        };
        for output in outputs {
            match output.stream {
                Stream::Stdout => stdout += &output.text,
                Stream::Stderr => stderr += &output.text,
            }
        }
        let tail = |log: String| {
            log[log.ceil_char_boundary(log.len().saturating_sub(MAX_LOG_BYTES))..].to_owned()
        };
        let (stdout, stderr) = (tail(stdout), tail(stderr));
        json!({
            "pid": self.pid(),
            "name": self.asked.name.as_deref().unwrap_or(self.pid()),
            "command": self.asked.command,
            "status": self.status,
            "exitCode": exit.map_or(0, |exit| exit.code),
            "startedAt": time(self.command.started_at),
            "completedAt": exit.map_or(json!(""), |exit| time(exit.at)),
            "workingDir": "",
            "logs": format!("{stdout}{stderr}"),
            "stdout": stdout,
            "stderr": stderr,
        })
    }
}

pub async fn run(State(cloud): Sim, at: At, Json(asked): Json<Request>) -> Result<Json<Value>> {
    let id = standby::enter(cloud, &at).await?;
    let namesake = asked.name.as_ref().and_then(|name| find(cloud, &id, name).ok());
    require(!namesake.is_some_and(|it| it.runs()), "a process with that name is running")?;
    let process = start(cloud, &id, asked).await?;
    if process.asked.wait_for_completion {
        let seconds = process.asked.timeout.filter(|seconds| *seconds > 0).unwrap_or(60);
        let ended = tokio::time::timeout(Duration::from_secs(seconds), process.command.finished());
        // The process lives on.
        ended.await.map_err(|_| {
            let message = format!("process timed out after {seconds} seconds");
            ApiError::new(StatusCode::UNPROCESSABLE_ENTITY, message)
        })?;
        note_exit(cloud, &id, &process)?;
    }
    Ok(Json(find(cloud, &id, process.pid())?.show().await))
}

pub async fn start(cloud: &'static Cloud, id: &str, asked: Request) -> Result<Process> {
    let (team, session, is_light) = {
        let fleet = cloud.lock();
        let vm = fleet.vm(id)?;
        (vm.account.team.clone(), vm.session().id.clone(), vm.boot.disk.folder().is_none())
    };
    let (args, env) = (vec!["-c".to_owned(), asked.command.clone()], asked.env.clone());
    let seconds = asked.timeout.unwrap_or(DEFAULT_KEEP_ALIVE_SECONDS);
    let run = Run {
        env: [("PORT".to_owned(), "80".to_owned())].into_iter().chain(env.clone()).collect(),
        asked: CommandView { program: "sh".into(), args, env, sudo: false },
        cwd: None,
        timeout: (asked.keep_alive && seconds > 0).then_some(Duration::from_secs(seconds)),
    };
    let command = cloud.run(&team, &session, run).await??;
    let process = Process { asked, command, status: "running" };
    let mut fleet = cloud.lock();
    record_mut(fleet.vm_mut(id)?).processes.push(process.clone());
    standby::rearm(&mut fleet, id)?;
    if !(is_light && process.asked.keep_alive) {
        follow(cloud, id.to_owned(), session, process.clone());
    }
    Ok(process)
}

fn follow(cloud: &'static Cloud, id: String, session: String, process: Process) {
    tokio::spawn(async move {
        process.command.finished().await;
        let team = cloud.lock().vm(&id)?.account.team.clone();
        // One that died with its guest stays as the archive saved it.
        if cloud.lock().session(&team, &session)?.1.stop_requested_at.is_some() {
            return Ok(());
        }
        note_exit(cloud, &id, &process)?;
        let (has_failed, mut asked) =
            (find(cloud, &id, process.pid())?.status == "failed", process.asked);
        if has_failed && asked.restart_on_failure && asked.max_restarts != 0 {
            asked.max_restarts = asked.max_restarts.saturating_sub(1);
            tokio::time::sleep(Duration::from_secs(1)).await;
            start(cloud, &id, asked).await?;
        }
        Result::Ok(())
    });
}

fn note_exit(cloud: &'static Cloud, id: &str, process: &Process) -> Result<()> {
    let has_succeeded = process.command.exit().is_some_and(|exit| exit.code == 0);
    end(cloud, id, process.pid(), if has_succeeded { "completed" } else { "failed" })
}

fn end(cloud: &'static Cloud, id: &str, pid: &str, status: &'static str) -> Result<()> {
    let mut fleet = cloud.lock();
    let mut processes = record_mut(fleet.vm_mut(id)?).processes.iter_mut();
    if let Some(process) = processes.find(|it| it.pid() == pid && it.runs()) {
        process.status = status;
    }
    standby::rearm(&mut fleet, id)
}

/// By its pid, or the latest of that name.
fn find(cloud: &'static Cloud, id: &str, process: &str) -> Result<Process> {
    let is_it = |it: &&Process| it.pid() == process || it.asked.name.as_deref() == Some(process);
    let found = record(cloud.lock().vm(id)?).processes.iter().rfind(is_it).cloned();
    Ok(found.ok_or(Error::NotFound("process"))?)
}

pub async fn get(State(cloud): Sim, at: At) -> Result<Json<Value>> {
    let id = standby::enter(cloud, &at).await?;
    Ok(Json(find(cloud, &id, &at.process)?.show().await))
}

pub async fn list(State(cloud): Sim, at: At) -> Result<Json<Vec<Value>>> {
    let id = standby::enter(cloud, &at).await?;
    let processes = record(cloud.lock().vm(&id)?).processes.clone();
    Ok(Json(futures::future::join_all(processes.iter().map(Process::show)).await))
}

pub async fn kill(State(cloud): Sim, at: At) -> Result<Json<Value>> {
    let id = standby::enter(cloud, &at).await?;
    let process = find(cloud, &id, &at.process)?;
    end(cloud, &id, process.pid(), "killed")?;
    process.command.signal(Signal::KILL.as_raw()).await?;
    process.command.finished().await;
    Ok(Json(json!({"message": "Process killed successfully"})))
}
