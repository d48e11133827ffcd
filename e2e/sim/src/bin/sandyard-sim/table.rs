//! A vendor's table of routes. Each request is named for the log and for faults, and its key checked.

use std::collections::HashMap;
use std::marker::PhantomData;

use axum::body::{Bytes, to_bytes};
use axum::extract::{Path, Request, State};
use axum::handler::Handler;
use axum::http::StatusCode;
use axum::http::request::Parts;
use axum::middleware::{Next, from_fn_with_state};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, MethodRouter, on};
use sandyard_sim::Op;

use crate::cloud::Cloud;
use crate::traffic::{drain, recorded};

const MAX_CONFIG_BYTES: usize = 1 << 20;

/// What a handler extracts to reach the core.
pub type Sim = State<&'static Cloud>;

/// A request, before its handler has it.
pub struct Arrival<'a> {
    pub cloud: &'static Cloud,
    /// As the table has it.
    pub op: Op,
    pub head: &'a Parts,
    pub path: HashMap<String, String>,
    /// Empty, but for a create or a fork.
    pub body: Bytes,
}

pub trait Gate: 'static {
    type Refusal: IntoResponse + Send;

    /// Which call it is, and the name of the VM that it is about.
    fn name(arrival: Arrival<'_>) -> (Op, Option<String>);

    /// It may leave what it has learnt among the extensions.
    fn admit(cloud: &'static Cloud, request: &mut Request) -> Result<(), Self::Refusal>;

    /// The vendor's own words for a status.
    fn refuse(status: StatusCode) -> Self::Refusal;
}

pub struct Table<G>(&'static Cloud, PhantomData<G>);

type Entry = MethodRouter<&'static Cloud>;

impl<G: Gate> Table<G> {
    pub fn new(cloud: &'static Cloud) -> Self {
        Self(cloud, PhantomData)
    }

    pub fn on<T: 'static>(
        &self,
        method: MethodFilter,
        op: Op,
        handler: impl Handler<T, &'static Cloud>,
    ) -> Entry {
        on(method, handler).route_layer(from_fn_with_state((self.0, op), pass::<G>))
    }

    pub fn get<T: 'static>(&self, op: Op, handler: impl Handler<T, &'static Cloud>) -> Entry {
        self.on(MethodFilter::GET, op, handler)
    }

    pub fn post<T: 'static>(&self, op: Op, handler: impl Handler<T, &'static Cloud>) -> Entry {
        self.on(MethodFilter::POST, op, handler)
    }

    pub fn delete<T: 'static>(&self, op: Op, handler: impl Handler<T, &'static Cloud>) -> Entry {
        self.on(MethodFilter::DELETE, op, handler)
    }
}

async fn pass<G: Gate>(
    State((cloud, op)): State<(&'static Cloud, Op)>,
    Path(path): Path<HashMap<String, String>>,
    mut request: Request,
    next: Next,
) -> Response {
    let refuse = |status| G::refuse(status).into_response();
    if cloud.switches().record_requests {
        let Ok(whole) = recorded(request).await else { return refuse(StatusCode::BAD_REQUEST) };
        request = whole;
    }
    let (head, mut rest) = request.into_parts();
    let mut body = Bytes::new();
    if matches!(op, Op::Create | Op::Fork) {
        let Ok(whole) = to_bytes(rest, MAX_CONFIG_BYTES).await else {
            return refuse(StatusCode::BAD_REQUEST);
        };
        (rest, body) = (whole.clone().into(), whole);
    }
    let (op, vm) = G::name(Arrival { cloud, op, head: &head, path, body });
    let handle = move |mut request: Request| async move {
        if let Err(refusal) = G::admit(cloud, &mut request) {
            drain(request.into_body()).await;
            return refusal.into_response();
        }
        next.run(request).await
    };
    cloud.traffic.pass(op, vm, Request::from_parts(head, rest), handle, refuse).await
}
