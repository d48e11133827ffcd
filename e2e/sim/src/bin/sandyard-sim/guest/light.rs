//! A guest without processes, which knows only enough to stand in for the agent.

use std::io;
use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use axum::body::{Body, Bytes};
use axum::extract::{DefaultBodyLimit, FromRequestParts};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, put};
use axum::{Json, Router};
use flate2::bufread::GzDecoder;
use futures::TryStreamExt;
use parking_lot::Mutex;
use sandyard_protocol::boot::{Config, MAX_CONFIG_BYTES, Provenance, Report};
use sandyard_protocol::token::{ADMIN_SCOPE, Trust};
use sandyard_protocol::{ErrorBody, Health, Info, launch, routes};

use super::{Disk, Event, Exec, Output, Refusal, Stream};

/// Enough of an archive to hold its first header.
const HEAD_BYTES: usize = 2 << 10;

/// How a command line that cannot be parsed exits.
const USAGE_ERROR: i32 = 2;
/// How a shell exits that cannot find a program.
const NOT_FOUND: i32 = 127;

pub struct Pretence {
    disk: Arc<Disk>,
    agent: Mutex<Option<Agent>>,
}

impl Pretence {
    pub(super) fn new(disk: Arc<Disk>) -> Self {
        Self { disk, agent: Mutex::default() }
    }

    pub fn agent(&self, port: u16) -> Option<Agent> {
        self.agent.lock().clone().filter(|_| port == launch::PORT)
    }

    /// Any command succeeds at once, unless it names the agent, directly or in a line for a shell.
    pub(super) fn run(&self, exec: &Exec) -> Result<Vec<Event>, Refusal> {
        if exec.program.starts_with(launch::PATH_PREFIX) {
            return Ok(vec![Event::Exit(self.run_agent(&exec.program, &exec.args)?)]);
        }
        let words = exec.args.iter().filter_map(|line| shlex::split(line)).flatten();
        let words: Vec<_> = words.skip_while(|it| !it.starts_with(launch::PATH_PREFIX)).collect();
        let Some((agent, args)) = words.split_first() else { return Ok(vec![Event::Exit(0)]) };
        Ok(match self.run_agent(agent, args) {
            Ok(code) => vec![Event::Exit(code)],
            Err(_) => {
                let text = format!("sh: 1: {agent}: not found\n");
                vec![Event::Output(Output { stream: Stream::Stderr, text }), Event::Exit(NOT_FOUND)]
            }
        })
    }

    fn run_agent(&self, path: &str, args: &[String]) -> Result<i32, Refusal> {
        if !self.disk.uploaded.lock().contains(Path::new(path)) {
            return Err(Refusal::NotFound);
        }
        if args.first().is_some_and(|verb| verb == "start") {
            let Some(trust) = trust(args) else { return Ok(USAGE_ERROR) };
            match &mut *self.agent.lock() {
                Some(running) => running.0.lock().trust = Arc::new(trust),
                none => *none = Some(Agent::start(trust)),
            }
        }
        Ok(0)
    }

    pub(super) async fn unpack(&self, into: &Path, archive: Body) -> Result<(), Refusal> {
        let mut head = Vec::with_capacity(HEAD_BYTES);
        let mut chunks = archive.into_data_stream();
        while let Some(chunk) = chunks.try_next().await.map_err(io::Error::other)? {
            head.extend_from_slice(&chunk[..chunk.len().min(HEAD_BYTES - head.len())]);
        }
        if let Some(entry) = tar::Archive::new(GzDecoder::new(head.as_slice())).entries()?.next() {
            let path = into.join(entry?.path()?);
            self.disk.uploaded.lock().insert(path);
        }
        Ok(())
    }
}

fn trust(args: &[String]) -> Option<Trust> {
    let values = |flag: &'static str| args.iter().filter_map(move |arg| arg.strip_prefix(flag));
    let audience = values("--audience=").next()?.to_owned();
    let public_keys: Vec<_> =
        values("--public-key=").map(|key| key.parse().ok()).collect::<Option<_>>()?;
    (!public_keys.is_empty()).then_some(Trust { audience, public_keys })
}

#[derive(Clone)]
pub struct Agent(Arc<Mutex<Memory>>);

struct Memory {
    boot_id: String,
    trust: Arc<Trust>,
    generation: u64,
}

struct Failure(StatusCode, &'static str);

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, Json(ErrorBody { error: self.1.to_owned() })).into_response()
    }
}

impl Agent {
    fn start(trust: Trust) -> Self {
        let boot_id = getrandom::u64().expect("the system has a source of randomness");
        let boot_id = format!("{boot_id:016x}");
        Self(Arc::new(Mutex::new(Memory { boot_id, trust: Arc::new(trust), generation: 0 })))
    }

    fn admit(&self, headers: &HeaderMap, scope: Option<&str>) -> Result<(), Failure> {
        let trust = self.0.lock().trust.clone();
        headers
            .get(header::AUTHORIZATION)
            .and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "))
            .and_then(|token| trust.verify(token, SystemTime::now()).ok())
            .filter(|claims| scope.is_none_or(|scope| claims.allows(scope)))
            .map(drop)
            .ok_or(Failure(StatusCode::UNAUTHORIZED, "unauthorized"))
    }
}

/// The agent's API, for whichever [`Agent`] the state finds for a request.
pub fn agent_api<S: Clone + Send + Sync + 'static>() -> Router<S>
where
    Agent: FromRequestParts<S>,
{
    Router::new()
        .route(routes::HEALTH, get(health))
        .route(routes::INFO, get(info))
        .route(routes::CONFIG, put(configure).layer(DefaultBodyLimit::max(MAX_CONFIG_BYTES)))
        .route(routes::BOOT, get(report))
        .route(routes::PROVENANCE, get(provenance))
}

async fn health(agent: Agent) -> Json<Health> {
    let Memory { boot_id, trust, generation } = &*agent.0.lock();
    Json(Health { boot_id: boot_id.clone(), trust: trust.fingerprint(), generation: *generation })
}

async fn info(agent: Agent, headers: HeaderMap) -> Result<Json<Info>, Failure> {
    agent.admit(&headers, None)?;
    let memory = agent.0.lock();
    Ok(Json(Info {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        audience: memory.trust.audience.clone(),
        boot_id: memory.boot_id.clone(),
    }))
}

async fn configure(agent: Agent, headers: HeaderMap, body: Bytes) -> Result<Json<Report>, Failure> {
    agent.admit(&headers, Some(ADMIN_SCOPE))?;
    let config: Config = serde_json::from_slice(&body)
        .map_err(|_| Failure(StatusCode::BAD_REQUEST, "not a config"))?;
    let mut memory = agent.0.lock();
    if config.generation <= memory.generation {
        return Err(Failure(StatusCode::CONFLICT, "the generation is not newer than the one held"));
    }
    memory.generation = config.generation;
    Ok(Json(Report::Done))
}

async fn report(agent: Agent, headers: HeaderMap) -> Result<Json<Report>, Failure> {
    agent.admit(&headers, Some(ADMIN_SCOPE))?;
    let configured = agent.0.lock().generation > 0;
    Ok(Json(if configured { Report::Done } else { Report::Unconfigured }))
}

async fn provenance(agent: Agent, headers: HeaderMap) -> Result<Json<Provenance>, Failure> {
    agent.admit(&headers, Some(ADMIN_SCOPE))?;
    Ok(Json(Provenance::default()))
}
