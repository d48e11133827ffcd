//! Every answer that is not a success.

use axum::Json;
use axum::extract::rejection::BytesRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use sandyard_protocol::ErrorBody;
use sandyard_protocol::process::Notice;
use sandyard_protocol::token::Refused;

pub struct ApiError {
    status: StatusCode,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, message: impl ToString) -> Self {
        Self { status, message: message.to_string() }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (self.status, Json(ErrorBody { error: self.message })).into_response()
    }
}

impl From<ApiError> for Notice {
    fn from(ApiError { status, message }: ApiError) -> Self {
        Self::Error { status: status.as_u16(), error: message }
    }
}

impl From<Refused> for ApiError {
    fn from(refused: Refused) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, refused)
    }
}

impl From<BytesRejection> for ApiError {
    fn from(rejection: BytesRejection) -> Self {
        Self::new(rejection.status(), rejection.body_text())
    }
}

impl From<serde_json::Error> for ApiError {
    /// Gives only the place. The parser's own words quote the input, which may be a secret.
    fn from(error: serde_json::Error) -> Self {
        let (line, column) = (error.line(), error.column());
        Self::new(StatusCode::BAD_REQUEST, format!("invalid body at line {line}, column {column}"))
    }
}
