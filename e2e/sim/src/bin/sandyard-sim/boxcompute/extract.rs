//! The rules that hold for every request's body and paths.

use axum::body::{Bytes, to_bytes};
use axum::extract::{FromRequest, Request};
use axum::http::{StatusCode, header};
use serde::de::DeserializeOwned;

use super::error::{ApiError, Result};

pub const WORKSPACE: &str = "/workspace";
const MAX_JSON_BYTES: usize = 128 << 10;

/// JSON, less the fields that are not known.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let bytes = read(request, "application/json", MAX_JSON_BYTES).await?;
        serde_json::from_slice(&bytes).map(Self).map_err(ApiError::invalid)
    }
}

pub async fn read(request: Request, media_type: &str, max_bytes: usize) -> Result<Bytes> {
    let (head, body) = request.into_parts();
    // All of it, since a caller that is still sending would miss the refusal.
    let bytes = to_bytes(body, usize::MAX).await.map_err(ApiError::invalid)?;
    match head.headers.get(header::CONTENT_TYPE) {
        Some(stated) if stated == media_type && bytes.len() <= max_bytes => Ok(bytes),
        Some(stated) if stated == media_type => Err(ApiError::of(StatusCode::PAYLOAD_TOO_LARGE)),
        _ => Err(ApiError::of(StatusCode::UNSUPPORTED_MEDIA_TYPE)),
    }
}

pub fn check_path(path: &str) -> Result<()> {
    let is_plain = |rest: &str| rest.split('/').all(|part| !matches!(part, "" | "." | ".."));
    if path == WORKSPACE || path.strip_prefix("/workspace/").is_some_and(is_plain) {
        return Ok(());
    }
    Err(ApiError::invalid("The path must be /workspace or below").coded("INVALID_PATH"))
}
