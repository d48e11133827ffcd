//! BoxCompute. Its sandboxes are the core's VMs, named by their ids, and all keys open one account.
//!
//! Where its documents leave room, it is as awkward as they allow: there is no root, a stop keeps
//! only `/workspace`, and a VM is said to run until its stop is over.

mod books;
mod error;
mod extract;
mod inside;
mod previews;
mod sandbox;
mod sandboxes;

use std::sync::Arc;
use std::time::Duration;

use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::routing::MethodFilter;
use axum::{Extension, Router};
use sandyard_sim::{Op, Switches};

use self::books::Books;
use self::error::{ApiError, Result};
use crate::Vendor;
use crate::cloud::{Cloud, IdPrefixes};
use crate::table::{Arrival, Gate, Table};

pub const VENDOR: Vendor =
    Vendor { ids: IdPrefixes { session: "run_", snapshot: "vol_", command: "op_" }, api };

fn api(cloud: &'static Cloud) -> Router {
    // A VM runs for as long as it is used.
    let session_cap = Duration::from_hours(24 * 365);
    cloud.set_switches(Switches { session_cap, ..Switches::clone(&cloud.switches()) });

    let table = Table::<BoxCompute>::new(cloud);
    let sandbox = Router::new()
        .route("/", table.get(Op::Get, sandboxes::get))
        .route("/", table.delete(Op::Delete, sandboxes::delete))
        .route("/start", table.post(Op::Resume, sandboxes::start))
        .route("/stop", table.post(Op::Stop, sandboxes::stop))
        .route("/execute", table.post(Op::Run, inside::execute))
        .route("/files/content", table.on(MethodFilter::PUT, Op::Upload, inside::write))
        // There is no call to extend, and this is the cheapest that does.
        .route("/files/stat", table.get(Op::Extend, inside::stat))
        .route("/previews", table.post(Op::OpenRoute, previews::open))
        .route("/previews/{preview}", table.delete(Op::CloseRoute, previews::close));
    Router::new()
        .route("/api/v2/workspaces", table.get(Op::Account, books::workspaces))
        .route("/api/v2/workspaces", table.post(Op::Account, books::add_workspace))
        .route("/api/v2/sandboxes", table.get(Op::List, sandboxes::list))
        .route("/api/v2/sandboxes", table.post(Op::Create, sandboxes::create))
        .nest("/api/v2/sandboxes/{id}", sandbox)
        .fallback(async || ApiError::of(StatusCode::NOT_FOUND))
        .layer(Extension(Arc::<Books>::default()))
        .with_state(cloud)
}

struct BoxCompute;

impl Gate for BoxCompute {
    type Refusal = ApiError;

    fn name(Arrival { op, mut path, .. }: Arrival<'_>) -> (Op, Option<String>) {
        (op, path.remove("id"))
    }

    fn admit(cloud: &'static Cloud, request: &mut Request) -> Result<()> {
        let key = request.headers().get(header::AUTHORIZATION);
        let key = key.and_then(|value| value.to_str().ok()?.strip_prefix("Bearer "));
        let is_good = key.is_some_and(|key| cloud.switches().accepts(key));
        is_good.then_some(()).ok_or(ApiError::of(StatusCode::UNAUTHORIZED))
    }

    fn refuse(status: StatusCode) -> ApiError {
        ApiError::of(status)
    }
}

/// 32 hex digits.
fn random_id() -> String {
    let mut bytes = [0; 16];
    getrandom::fill(&mut bytes).expect("the system has a source of randomness");
    hex::encode(bytes)
}
