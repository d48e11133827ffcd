//! Files and folders of any size, streamed.

use std::io::{self, BufRead};
use std::time::Duration;

use axum::body::Body;
use axum::http::header::CONTENT_LENGTH;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use futures::StreamExt;
use sandyard_protocol::files::{Attributes, TALLY_HEADER, Tally, routes};
use sandyard_protocol::transfer::{Draft, Sink, consume, pack, produce, survey, unpack};
use tokio::time::timeout;
use utoipa::OpenApi;

use super::path::Target;
use crate::api::error::ApiError;
use crate::api::extract::Params;
use crate::api::{Agent, scope};
use crate::files::Place;

/// How long the rest of a failed upload is discarded. Closing on a client that is still sending
/// would reset its connection before it has read why.
const LINGER: Duration = Duration::from_secs(10);

#[derive(OpenApi)]
#[openapi(paths(download_file, upload_file, download_folder, upload_folder))]
pub struct Doc;

pub fn routes() -> Router<Agent> {
    Router::new()
        .route(routes::RAW, get(download_file).put(upload_file))
        .route(routes::ARCHIVE, get(download_folder).put(upload_folder))
}

/// Download a file
#[utoipa::path(get, path = routes::RAW, security(("token" = ["files"])), params(Target),
    responses((status = OK, content_type = "application/octet-stream",
        headers(("sandyard-tally" = String, description = "A Tally, as JSON")))))]
async fn download_file(_: scope::Files, target: Target) -> Result<Response, ApiError> {
    let (file, stat) = target.on_disk(|path| path.locate()?.file()).await?;
    let copy = move |sink: &mut Sink| sink.copy(&file, stat.size, &mut drop);
    let answer = send(target, "application/octet-stream", Tally::of_file(stat.size), copy);
    Ok(([(CONTENT_LENGTH, stat.size)], answer).into_response())
}

/// Download a folder's contents as a tar archive
#[utoipa::path(get, path = routes::ARCHIVE, security(("token" = ["files"])), params(Target),
    responses((status = OK, content_type = "application/x-tar",
        headers(("sandyard-tally" = String, description = "A Tally, as JSON")))))]
async fn download_folder(_: scope::Files, target: Target) -> Result<Response, ApiError> {
    let surveying = target.on_disk(|path| {
        let folder = path.locate()?.enter()?;
        Ok((survey(&folder)?, folder))
    });
    let (tally, folder) = surveying.await?;
    Ok(send(target, "application/x-tar", tally, move |sink| pack(&folder, sink, &mut drop)))
}

/// Upload a file
#[utoipa::path(put, path = routes::RAW, security(("token" = ["files"])),
    params(Target, Attributes), request_body(content_type = "application/octet-stream"),
    responses((status = OK, body = Tally)))]
async fn upload_file(
    _: scope::Files,
    target: Target,
    Params(attributes): Params<Attributes>,
    body: Body,
) -> Result<Json<Tally>, ApiError> {
    let store = move |place: &Place<'_>, content: &mut dyn BufRead| {
        let draft = Draft::new(&place.parent, place.name)?.fill(content, &mut drop)?;
        place.confirm()?;
        draft.commit(attributes).map(Tally::of_file)
    };
    receive(target, body, store).await
}

/// Unpack a tar archive into a folder
#[utoipa::path(put, path = routes::ARCHIVE, security(("token" = ["files"])), params(Target),
    request_body(content_type = "application/x-tar"), responses((status = OK, body = Tally)))]
async fn upload_folder(
    _: scope::Files,
    target: Target,
    body: Body,
) -> Result<Json<Tally>, ApiError> {
    let store = |place: &Place<'_>, archive: &mut dyn BufRead| {
        let tally = unpack(&place.parent, place.name, archive, &mut drop)?;
        place.confirm().and_then(|()| place.enter()).map(|_| tally)
    };
    receive(target, body, store).await
}

fn send(
    target: Target,
    content_type: &str,
    tally: Tally,
    write: impl FnOnce(&mut Sink) -> io::Result<()> + Send + 'static,
) -> Response {
    let body = produce(move |sink| {
        // Here and not in the stream, which a peer that has vanished would keep for ever.
        let _holds_the_vm_open = target;
        write(sink)
    });
    let tally = serde_json::to_string(&tally).expect("a tally is plain data");
    let headers = [("content-type", content_type), (TALLY_HEADER, &tally)];
    (headers, Body::from_stream(body)).into_response()
}

async fn receive(
    target: Target,
    body: Body,
    store: impl FnOnce(&Place<'_>, &mut dyn BufRead) -> io::Result<Tally> + Send + 'static,
) -> Result<Json<Tally>, ApiError> {
    let (path, mut body) = (target.path.clone(), body.into_data_stream().fuse());
    let outcome = consume(&mut body, move |content| store(&path.locate()?, content)).await;
    outcome.map(Json).map_err(|error| {
        tokio::spawn(timeout(LINGER, body.count()));
        target.failure(error)
    })
}
