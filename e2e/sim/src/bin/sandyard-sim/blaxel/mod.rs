//! Blaxel: a control plane under `/v0`, and each sandbox's own API behind a gateway.

mod error;
mod files;
mod gate;
mod lists;
mod previews;
mod processes;
mod record;
mod sandboxes;
mod snapshots;
mod standby;

use axum::Router;
use axum::extract::DefaultBodyLimit;
use axum::http::StatusCode;
use axum::routing::MethodFilter;
use sandyard_sim::Op;

use self::error::ApiError;
use crate::Vendor;
use crate::cloud::{Cloud, IdPrefixes};
use crate::table::Table;

pub const VENDOR: Vendor =
    Vendor { ids: IdPrefixes { session: "boot-", snapshot: "snap_", command: "" }, api };

/// Stands in for the host that each sandbox has to itself.
const GATEWAY: &str = "/sbx";

/// 5 MiB, and the form around it.
const MAX_REQUEST_BYTES: usize = (5 << 20) + 1024;

fn api(cloud: &'static Cloud) -> Router {
    let (table, put) = (Table::<gate::Blaxel>::new(cloud), MethodFilter::PUT);
    let sandbox = Router::new()
        .route("/", table.get(Op::Get, sandboxes::get))
        .route("/", table.on(put, Op::Update, sandboxes::replace))
        .route("/", table.delete(Op::Delete, sandboxes::delete))
        .route("/archive", table.post(Op::Stop, sandboxes::archive))
        .route("/unarchive", table.post(Op::Resume, sandboxes::unarchive))
        .route("/previews", table.get(Op::ListRoutes, previews::list))
        .route("/previews", table.post(Op::OpenRoute, previews::create))
        .route("/previews/{preview}", table.on(put, Op::OpenRoute, previews::replace))
        .route("/previews/{preview}", table.delete(Op::CloseRoute, previews::delete));
    let inside = Router::new()
        .route("/process", table.post(Op::Run, processes::run))
        .route("/process", table.get(Op::ListCommands, processes::list))
        .route("/process/{process}", table.get(Op::GetCommand, processes::get))
        .route("/process/{process}/kill", table.delete(Op::Kill, processes::kill))
        .route("/filesystem-multipart/initiate/{*path}", table.post(Op::Upload, files::initiate))
        .route("/filesystem-multipart/{upload}/part", table.on(put, Op::Upload, files::part))
        .route("/filesystem-multipart/{upload}/complete", table.post(Op::Upload, files::complete));
    Router::new()
        .route("/v0/sandboxes", table.post(Op::Create, sandboxes::create))
        .route("/v0/sandboxes", table.get(Op::List, lists::sandboxes))
        .nest("/v0/sandboxes/{name}", sandbox)
        .route("/v0/snapshots", table.post(Op::Snapshot, snapshots::take))
        .route("/v0/snapshots", table.get(Op::ListSnapshots, lists::snapshots))
        .route("/v0/snapshots/{snapshot}", table.get(Op::GetSnapshot, snapshots::get))
        .route("/v0/snapshots/{snapshot}", table.delete(Op::DeleteSnapshot, snapshots::delete))
        .route("/v0/snapshots/{snapshot}/fork", table.post(Op::Fork, snapshots::fork))
        .nest(&format!("{GATEWAY}/{{name}}"), inside)
        .fallback(async || ApiError::of(StatusCode::NOT_FOUND))
        .layer(DefaultBodyLimit::max(MAX_REQUEST_BYTES))
        .with_state(cloud)
}
