//! Requests to a Docker engine, and the translation of its refusals.

use std::time::Duration;

use bollard::errors::Error as BollardError;
use bollard::models::{ContainerInspectResponse, ImageInspect};
use bollard::query_parameters::InspectImageOptions;
use bollard::{API_DEFAULT_VERSION, Docker};
use tokio::sync::OnceCell;

use crate::lane::{Effect, Lane};
use crate::meter::Outcome;
use crate::text::{quote, root_cause};
use crate::{Connection, Error, ErrorKind, Result};

const DEFAULT_ENDPOINT: &str = "unix:///var/run/docker.sock";

/// Images can be many gigabytes.
const TRANSFER_TIMEOUT: Duration = Duration::from_secs(3600);

/// What a request is for, which decides how it queues and how long it may take.
#[derive(Clone, Copy)]
pub enum Intent {
    Read,
    /// Brings a container up. These come in floods.
    Boot,
    Act,
    /// Pulls, commits or copies a whole disk.
    Transfer,
}

/// The engine's own answer to a request that it did not carry out.
pub struct Refusal {
    pub status: u16,
    pub message: String,
    effect: Effect,
}

impl Refusal {
    /// Whether there is no such container or image. Any server has a 404 for a path it lacks.
    pub fn lacks(&self, what: &str) -> bool {
        self.status == 404 && self.message.to_lowercase().contains(&format!("no such {what}"))
    }

    pub fn into_error(self, kind: ErrorKind) -> Error {
        Error::new(kind, format!("Docker answered {}: {}", self.status, quote(&self.message)))
    }
}

impl From<Refusal> for Error {
    fn from(refusal: Refusal) -> Self {
        let kind = match refusal.status {
            400 => ErrorKind::Unsupported,
            401 | 403 => ErrorKind::Unauthorized,
            404 if refusal.lacks("container") || refusal.lacks("exec") => ErrorKind::StateChanged,
            409 => ErrorKind::StateChanged,
            500.. if refusal.effect == Effect::Write => ErrorKind::Ambiguous,
            _ => ErrorKind::Transient,
        };
        refusal.into_error(kind)
    }
}

pub struct Engine {
    socket: String,
    client: OnceCell<Docker>,
    read: Lane,
    boot: Lane,
    act: Lane,
    transfer: Lane,
}

impl Engine {
    pub fn new(connection: &Connection) -> Result<Self> {
        let endpoint = connection.endpoint.as_deref().unwrap_or(DEFAULT_ENDPOINT);
        let Some(socket) = endpoint.strip_prefix("unix://").filter(|path| path.starts_with('/'))
        else {
            let message = format!(
                "Docker's endpoint must be a socket such as {DEFAULT_ENDPOINT}, because \
                 containers are reached on the engine's loopback"
            );
            return Err(Error::new(ErrorKind::Unsupported, message));
        };
        let lane = |width, timeout| Lane::new("Docker", width, timeout, connection.budget.clone());
        Ok(Self {
            socket: socket.to_owned(),
            client: OnceCell::new(),
            read: lane(16, Duration::from_secs(30)),
            boot: lane(8, Duration::from_secs(120)),
            act: lane(16, Duration::from_secs(120)),
            transfer: lane(8, TRANSFER_TIMEOUT),
        })
    }

    /// Makes one request. The inner error is the engine's refusal, for callers that expect one.
    pub async fn ask<T, F>(
        &self,
        intent: Intent,
        request: impl FnOnce(Docker) -> F,
    ) -> Result<std::result::Result<T, Refusal>>
    where
        F: Future<Output = std::result::Result<T, BollardError>>,
    {
        let client = self.client.get_or_try_init(|| Box::pin(self.negotiate())).await?;
        let (lane, effect) = match intent {
            Intent::Read => (&self.read, Effect::Read),
            Intent::Boot => (&self.boot, Effect::Write),
            Intent::Act => (&self.act, Effect::Write),
            Intent::Transfer => (&self.transfer, Effect::Write),
        };
        let exchange = || async move { self.sort(effect, request(client.clone()).await) };
        lane.run_judged(effect, exchange, |answer| {
            answer.as_ref().err().map_or(Outcome::Ok, |refusal| Outcome::of_status(refusal.status))
        })
        .await
    }

    pub async fn send<T, F>(&self, intent: Intent, request: impl FnOnce(Docker) -> F) -> Result<T>
    where
        F: Future<Output = std::result::Result<T, BollardError>>,
    {
        Ok(self.ask(intent, request).await??)
    }

    pub async fn container(&self, name: &str) -> Result<Option<ContainerInspectResponse>> {
        let inspect = |docker: Docker| async move { docker.inspect_container(name, None).await };
        match self.ask(Intent::Read, inspect).await? {
            // The engine would also take a name for the start of some other container's id.
            Ok(found) => Ok(Some(found).filter(|it| it.name == Some(format!("/{name}")))),
            Err(refusal) if refusal.lacks("container") => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }

    pub async fn image(&self, reference: &str) -> Result<Option<ImageInspect>> {
        let inspect = |docker: Docker| async move {
            docker.inspect_image(reference, None::<InspectImageOptions>).await
        };
        match self.ask(Intent::Read, inspect).await? {
            Ok(found) => Ok(Some(found)),
            Err(refusal) if refusal.lacks("image") => Ok(None),
            Err(refusal) => Err(refusal.into()),
        }
    }

    async fn negotiate(&self) -> Result<Docker> {
        let negotiate = || async {
            // The lanes set the real deadlines.
            let timeout = TRANSFER_TIMEOUT.as_secs();
            let outcome =
                match Docker::connect_with_unix(&self.socket, timeout, API_DEFAULT_VERSION) {
                    Ok(docker) => docker.negotiate_version().await,
                    Err(error) => Err(error),
                };
            Ok(self.sort(Effect::Read, outcome)??)
        };
        self.read.run(Effect::Read, negotiate).await
    }

    fn sort<T>(
        &self,
        effect: Effect,
        outcome: std::result::Result<T, BollardError>,
    ) -> Result<std::result::Result<T, Refusal>> {
        let unreachable = |cause: String| {
            let message = format!("cannot reach Docker at {}: {cause}", self.socket);
            Error::new(ErrorKind::Transient, message)
        };
        match outcome {
            Ok(value) => Ok(Ok(value)),
            Err(BollardError::DockerResponseServerError { status_code, message }) => {
                Ok(Err(Refusal { status: status_code, message, effect }))
            }
            // A stream has had its 200 by the time that it fails.
            Err(BollardError::DockerStreamError { error }) => {
                Ok(Err(Refusal { status: 500, message: error, effect }))
            }
            Err(BollardError::SocketNotFoundError(_)) => Err(unreachable("no such socket".into())),
            Err(BollardError::HyperLegacyError { err }) if err.is_connect() => {
                Err(unreachable(root_cause(&err)))
            }
            Err(BollardError::InvalidRequestPathError { .. }) => {
                Err(Error::new(ErrorKind::Unsupported, "a name may not have . or .. as a part"))
            }
            Err(BollardError::JsonDataError { .. } | BollardError::JsonSerdeError { .. }) => {
                Err(effect.unanswered("the answer was cut short, or is not Docker's"))
            }
            Err(_) => Err(effect.unanswered("the connection to Docker broke before it answered")),
        }
    }
}
