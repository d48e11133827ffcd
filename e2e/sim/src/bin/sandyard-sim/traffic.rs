//! Every call to a vendor's API passes through here, to be logged and perhaps struck by a fault.

use std::collections::VecDeque;
use std::io;
use std::time::Duration;

use axum::body::{Body, to_bytes};
use axum::extract::{OriginalUri, Query, Request};
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use sandyard_sim::{Call, Effect, Fault, Op, Recording};
use tokio::time::sleep;

use crate::cloud::clock;
use crate::server::HangUp;

const MAX_CALLS: usize = 200_000;

#[derive(Default)]
pub struct Traffic {
    faults: Mutex<Vec<Fault>>,
    log: Mutex<Log>,
}

#[derive(Default)]
struct Log {
    calls: VecDeque<Call>,
    /// How many calls came before the first that is still held.
    forgotten: usize,
}

impl Traffic {
    pub fn add_fault(&self, fault: Fault) {
        self.faults.lock().push(fault);
    }

    pub fn clear_faults(&self) {
        self.faults.lock().clear();
    }

    pub fn calls(&self) -> Vec<Call> {
        self.log.lock().calls.iter().cloned().collect()
    }

    pub fn clear_calls(&self) {
        let mut log = self.log.lock();
        log.forgotten += std::mem::take(&mut log.calls).len();
    }

    /// `handle` makes the call take effect, and `refuse` words an error as the vendor would.
    pub async fn pass<F>(
        &self,
        op: Op,
        vm: Option<String>,
        request: Request,
        handle: impl FnOnce(Request) -> F,
        refuse: fn(StatusCode) -> Response,
    ) -> Response
    where
        F: Future<Output = Response> + Send + 'static,
    {
        let recording = request.extensions().get().cloned().map(Box::new);
        let call = Call { op, vm, status: None, at_ms: clock::now(), request: recording };
        let number = self.log.lock().push(call);
        let response = match self.strike(op) {
            None => detached(handle(request)).await,
            Some(effect) => match buffered(request).await {
                Ok(request) => suffer(effect, handle(request), refuse).await,
                Err(_) => HangUp.into_response(),
            },
        };
        if response.extensions().get::<HangUp>().is_none() {
            self.log.lock().answered(number, response.status());
        }
        response
    }

    fn strike(&self, op: Op) -> Option<Effect> {
        let mut faults = self.faults.lock();
        faults.retain(|fault| fault.times != Some(0));
        for fault in faults.iter_mut().filter(|fault| fault.op.is_none_or(|only| only == op)) {
            if fault.skip == 0 {
                fault.times = fault.times.map(|times| times - 1);
                return Some(fault.effect);
            }
            fault.skip -= 1;
        }
        None
    }
}

impl Log {
    fn push(&mut self, call: Call) -> usize {
        if self.calls.len() == MAX_CALLS {
            self.calls.pop_front();
            self.forgotten += 1;
        }
        self.calls.push_back(call);
        self.forgotten + self.calls.len() - 1
    }

    fn answered(&mut self, number: usize, status: StatusCode) {
        let place = number.checked_sub(self.forgotten);
        if let Some(call) = place.and_then(|place| self.calls.get_mut(place)) {
            call.status = Some(status.as_u16());
        }
    }
}

/// Leaves a [`Recording`] among the request's extensions, for the log.
pub async fn recorded(request: Request) -> Result<Request, axum::Error> {
    let (mut head, body) = request.into_parts();
    let body = to_bytes(body, usize::MAX).await?;
    let uri = head.extensions.get().map_or(&head.uri, |OriginalUri(uri)| uri);
    let content_type = head.headers.get(header::CONTENT_TYPE).and_then(|it| it.to_str().ok());
    let recording = Recording {
        method: head.method.to_string(),
        path: uri.path().to_owned(),
        query: Query::try_from_uri(uri).unwrap_or_default().0,
        content_type: content_type.map(Into::into),
        json: serde_json::from_slice(&body).ok(),
    };
    head.extensions.insert(recording);
    Ok(Request::from_parts(head, body.into()))
}

/// To be done before refusing a request, since a caller that is still sending would miss the answer.
pub async fn drain(body: Body) {
    let mut chunks = body.into_data_stream();
    while let Some(Ok(_)) = chunks.next().await {}
}

/// Reads the whole request, so that it can outlive its connection.
async fn buffered(request: Request) -> Result<Request, axum::Error> {
    let (parts, body) = request.into_parts();
    Ok(Request::from_parts(parts, to_bytes(body, usize::MAX).await?.into()))
}

/// As at a vendor, a call that has arrived goes ahead even if its caller leaves.
async fn detached(call: impl Future<Output = Response> + Send + 'static) -> Response {
    tokio::spawn(call).await.unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

async fn suffer(
    effect: Effect,
    call: impl Future<Output = Response> + Send + 'static,
    refuse: fn(StatusCode) -> Response,
) -> Response {
    let code = |status| StatusCode::from_u16(status).expect("checked when the fault was added");
    match effect {
        Effect::Status { status, retry_after } => {
            let retry_after = retry_after.map(|seconds| [(header::RETRY_AFTER, seconds)]);
            (retry_after, refuse(code(status))).into_response()
        }
        Effect::Html(status) => {
            let page = format!("<html><body><h1>{}</h1></body></html>", code(status));
            (code(status), Html(page)).into_response()
        }
        Effect::LoseAnswer => {
            detached(call).await;
            HangUp.into_response()
        }
        Effect::LandLate(delay) => {
            tokio::spawn(after(delay, call));
            HangUp.into_response()
        }
        Effect::CutStream => detached(call).await.map(cut),
        Effect::Hang => {
            detached(call).await;
            std::future::pending().await
        }
        Effect::Delay(delay) => detached(after(delay, call)).await,
    }
}

async fn after(delay: Duration, call: impl Future<Output = Response>) -> Response {
    sleep(delay).await;
    call.await
}

/// Lets through the first line, or half of an answer that has no lines.
fn cut(body: Body) -> Body {
    let start = body.into_data_stream().take(1).map(|chunk| {
        let chunk = chunk.map_err(io::Error::other)?;
        let line = chunk.iter().position(|&byte| byte == b'\n');
        Ok(chunk.slice(..line.map_or(chunk.len() / 2, |end| end + 1)))
    });
    let failure = stream::once(async {
        // The server flushes only when the body makes it wait.
        sleep(Duration::from_millis(20)).await;
        Err(io::Error::from(io::ErrorKind::ConnectionAborted))
    });
    Body::from_stream(start.chain(failure))
}
