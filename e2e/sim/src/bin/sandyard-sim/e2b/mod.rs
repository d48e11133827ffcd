//! E2B. One port serves its control plane, the edge in front of every sandbox's ports, and envd.

mod edge;
mod envd;
mod error;
mod gate;
mod lists;
mod network;
mod record;
mod sandboxes;
mod snapshots;

use axum::Router;
use axum::http::StatusCode;
use axum::middleware::from_fn_with_state;
use axum::routing::MethodFilter;
use sandyard_sim::Op;

use self::error::ApiError;
use crate::Vendor;
use crate::cloud::{Cloud, IdPrefixes};
use crate::table::Table;

pub const VENDOR: Vendor =
    Vendor { ids: IdPrefixes { session: "", snapshot: "", command: "" }, api };

fn api(cloud: &'static Cloud) -> Router {
    let (api, envd) = (Table::<gate::Api>::new(cloud), Table::<gate::Envd>::new(cloud));
    let put_network = api.on(MethodFilter::PUT, Op::SetNetwork, network::replace);
    Router::new()
        .route("/v2/sandboxes", api.post(Op::Create, sandboxes::create))
        .route("/v2/sandboxes", api.get(Op::List, lists::sandboxes))
        .route("/v2/sandboxes/{id}/connect", api.post(Op::Resume, sandboxes::connect))
        .route("/sandboxes/{id}", api.get(Op::Get, sandboxes::get))
        .route("/sandboxes/{id}", api.delete(Op::Delete, sandboxes::delete))
        .route("/sandboxes/{id}/pause", api.post(Op::Stop, sandboxes::pause))
        .route("/sandboxes/{id}/timeout", api.post(Op::Extend, sandboxes::set_timeout))
        .route("/sandboxes/{id}/network", put_network)
        .route("/sandboxes/{id}/snapshots", api.post(Op::Snapshot, snapshots::take))
        .route("/snapshots", api.get(Op::ListSnapshots, lists::snapshots))
        .route("/templates/{template}", api.delete(Op::DeleteSnapshot, snapshots::delete))
        .route("/process.Process/Start", envd.post(Op::Run, envd::start))
        .route("/files", envd.post(Op::Upload, envd::upload))
        .route("/files", envd.get(Op::Download, envd::download))
        .fallback(async || ApiError::new(StatusCode::NOT_FOUND, "no such operation"))
        .layer(from_fn_with_state(cloud, edge::route))
        .with_state(cloud)
}
