//! Vercel Sandbox. Its sandboxes are the core's VMs.

mod commands;
mod config;
mod error;
mod extract;
mod files;
mod gate;
mod lists;
mod policy;
mod sandboxes;
mod sessions;
mod snapshots;
mod wire;

use axum::Router;
use axum::routing::MethodFilter;
use sandyard_sim::Op;

use self::error::ApiError;
use crate::Vendor;
use crate::cloud::{Cloud, IdPrefixes};
use crate::table::{Sim, Table};

pub const VENDOR: Vendor =
    Vendor { ids: IdPrefixes { session: "sbx_", snapshot: "snap_", command: "cmd_" }, api };

fn api(cloud: &'static Cloud) -> Router {
    let table = Table::<gate::Vercel>::new(cloud);
    let sandbox = "/v2/sandboxes/{name}";
    let snapshot = "/v2/sandboxes/snapshots/{snapshot}";
    let session = Router::new()
        .route("/", table.get(Op::GetSession, sessions::get))
        .route("/stop", table.post(Op::Stop, sessions::stop))
        .route("/extend-timeout", table.post(Op::Extend, sessions::extend))
        .route("/network-policy", table.post(Op::SetNetwork, sessions::set_policy))
        .route("/snapshot", table.post(Op::Snapshot, snapshots::take))
        .route("/cmd", table.post(Op::Run, commands::run))
        .route("/cmd", table.get(Op::ListCommands, commands::list))
        .route("/cmd/{command}", table.get(Op::GetCommand, commands::get))
        .route("/cmd/{command}/logs", table.get(Op::Logs, commands::logs))
        .route("/cmd/{command}/kill", table.post(Op::Kill, commands::kill))
        .route("/fs/write", table.post(Op::Upload, files::write))
        .route("/fs/read", table.post(Op::Download, files::read))
        .route("/fs/mkdir", table.post(Op::MakeDir, files::mkdir));
    let api = Router::new()
        .route("/v3/sandboxes", table.post(Op::Create, sandboxes::create))
        .route("/v2/sandboxes", table.get(Op::List, lists::sandboxes))
        .route(sandbox, table.get(Op::Get, sandboxes::get))
        .route(sandbox, table.on(MethodFilter::PATCH, Op::Update, sandboxes::update))
        .route(sandbox, table.delete(Op::Delete, sandboxes::delete))
        .route("/v2/sandboxes/{name}/fork", table.post(Op::Fork, sandboxes::fork))
        .route("/v2/sandboxes/snapshots", table.get(Op::ListSnapshots, lists::snapshots))
        .route(snapshot, table.get(Op::GetSnapshot, snapshots::get))
        .route(snapshot, table.delete(Op::DeleteSnapshot, snapshots::delete))
        .route("/v2/sandboxes/sessions", table.get(Op::ListSessions, lists::sessions))
        .nest("/v2/sandboxes/sessions/{session}", session);
    // The SDK goes through `vercel.com/api`, and the REST reference through `api.vercel.com`.
    api.clone()
        .nest("/api", api)
        .fallback(async || ApiError::not_found("The requested API endpoint was not found."))
        .with_state(cloud)
}
