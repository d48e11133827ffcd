//! Extractors that refuse in Vercel's format.

use axum::body::Bytes;
use axum::extract::{self, FromRequest, FromRequestParts, Path, Request};
use axum::http::header;
use axum::http::request::Parts;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::error::{ApiError, Result};
use super::gate::Team;
use crate::cloud::Account;

pub struct Query<T>(pub T);

impl<T: DeserializeOwned, S: Sync> FromRequestParts<S> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let query = extract::Query::try_from_uri(&parts.uri).map_err(ApiError::bad_request)?;
        Ok(Self(query.0))
    }
}

/// A JSON body. An empty one counts as `{}`.
pub struct Body<T>(pub T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Body<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        let kind = request.headers().get(header::CONTENT_TYPE);
        let is_json = kind.is_some_and(|kind| kind.as_bytes().starts_with(b"application/json"));
        let bytes = Bytes::from_request(request, state).await.map_err(ApiError::bad_request)?;
        let json = match &*bytes {
            [] => b"{}",
            json if is_json => json,
            _ => return Err(ApiError::bad_request("the body must be application/json")),
        };
        serde_json::from_slice(json).map(Self).map_err(ApiError::bad_request)
    }
}

impl<S: Sync> FromRequestParts<S> for Team {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        Ok(parts.extensions.remove().expect("every handler is behind the gate"))
    }
}

/// A sandbox as the by-name routes address it.
pub struct Named {
    pub account: Account,
    pub name: String,
}

impl<S: Send + Sync> FromRequestParts<S> for Named {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Params {
            project_id: String,
        }
        let Team(team) = Team::from_request_parts(parts, state).await?;
        let Query(Params { project_id }) = Query::from_request_parts(parts, state).await?;
        let Path(name) = Path::from_request_parts(parts, state).await?;
        Ok(Self { account: Account { team, project: project_id }, name })
    }
}

/// What the routes under a session address.
#[derive(Deserialize)]
pub struct InSession {
    #[serde(skip)]
    pub team: String,
    pub session: String,
    /// Empty on routes without one.
    #[serde(default)]
    pub command: String,
}

impl<S: Send + Sync> FromRequestParts<S> for InSession {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Team(team) = Team::from_request_parts(parts, state).await?;
        let Path(path) = Path::from_request_parts(parts, state).await?;
        Ok(Self { team, ..path })
    }
}
