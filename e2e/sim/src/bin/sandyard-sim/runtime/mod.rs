//! Runtime Cloud, version 2 of its API. Its sandboxes are the core's VMs, which here only pause.

mod error;
mod gate;
mod images;
mod network;
mod page;
mod previews;
mod processes;
mod sandboxes;

use axum::body::Bytes;
use axum::extract::{Path, State};
use axum::response::{IntoResponse, Response};
use axum::routing::MethodFilter;
use axum::{Extension, Router};
use sandyard_sim::Op;

use self::error::{ApiError, Result, parse};
use self::images::Images;
use self::network::Secrets;
use crate::Vendor;
use crate::cloud::{Cloud, IdPrefixes};
use crate::table::{Sim, Table};

pub const VENDOR: Vendor =
    Vendor { ids: IdPrefixes { session: "boot_", snapshot: "img_", command: "proc_" }, api };

fn api(cloud: &'static Cloud) -> Router {
    let (table, put) = (Table::<gate::Runtime>::new(cloud), MethodFilter::PUT);
    let sandbox = Router::new()
        .route("/", table.get(Op::Get, sandboxes::get))
        .route("/", table.post(Op::Update, act))
        .route("/", table.delete(Op::Delete, sandboxes::delete))
        .route("/network", table.on(put, Op::SetNetwork, network::set_rules))
        .route("/previews", table.post(Op::OpenRoute, previews::create))
        .route("/processes", table.get(Op::ListCommands, processes::list))
        .route("/files/archive", table.on(put, Op::Upload, processes::unpack));
    Router::new()
        .route("/v2/sandboxes", table.post(Op::Create, sandboxes::create))
        .route("/v2/sandboxes", table.get(Op::List, sandboxes::list))
        .nest("/v2/sandboxes/{sandbox}", sandbox)
        .route("/v2/previews", table.get(Op::ListRoutes, previews::list))
        .route("/v2/images", table.get(Op::ListSnapshots, images::list))
        .route("/v2/images/{image}", table.get(Op::GetSnapshot, images::get))
        .route("/v2/images/{image}", table.delete(Op::DeleteSnapshot, images::delete))
        .route("/v2/secrets", table.get(Op::GetSecret, network::list_secrets))
        .route("/v2/secrets/{secret}", table.get(Op::GetSecret, network::get_secret))
        .route("/v2/secrets/{secret}", table.on(put, Op::SetSecret, network::set_secret))
        .route("/v2/secrets/{secret}", table.delete(Op::DeleteSecret, network::delete_secret))
        .fallback(async || ApiError::no_route())
        .layer(Extension(Images::default()))
        .layer(Extension(Secrets::default()))
        .with_state(cloud)
}

/// An action follows its sandbox after a colon, where no router can see it.
async fn act(
    State(cloud): Sim,
    Path(target): Path<String>,
    Extension(images): Extension<Images>,
    Extension(secrets): Extension<Secrets>,
    body: Bytes,
) -> Result<Response> {
    let (sandbox, action) = target.split_once(':').ok_or_else(ApiError::no_route)?;
    let id = &sandboxes::find(&cloud.lock(), sandbox)?.id.clone();
    Ok(match action {
        "pause" => sandboxes::pause(cloud, id).await.into_response(),
        "resume" => sandboxes::resume(cloud, id).await.into_response(),
        "update" => sandboxes::update(cloud, &secrets, id, parse(&body)?).into_response(),
        "exec" => processes::exec(cloud, id, parse(&body)?).await.into_response(),
        "snapshot" => images::keep(cloud, &images, id, parse(&body)?).await.into_response(),
        _ => return Err(ApiError::no_route()),
    })
}
