//! As a handler's first argument, each of these demands its scope before the body is read.

use axum::extract::FromRequestParts;
use axum::http::request::Parts;
use sandyard_protocol::scope::{ADMIN, API, EXEC, FILES, LOG, TERMINAL, TUNNEL};
use sandyard_protocol::token::{Claims, Refused};

use super::error::ApiError;

macro_rules! guard {
    ($(#[$doc:meta])* $name:ident, $quantifier:ident of $scopes:expr) => {
        $(#[$doc])*
        pub struct $name;

        impl<S: Sync> FromRequestParts<S> for $name {
            type Rejection = ApiError;

            async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self, ApiError> {
                let claims = parts.extensions.get::<Claims>().ok_or(Refused)?;
                let allowed = $scopes.iter().$quantifier(|scope| claims.allows(scope));
                Ok(allowed.then_some(Self).ok_or(Refused)?)
            }
        }
    };
}

guard!(Admin, all of [ADMIN]);
guard!(Exec, all of [EXEC]);
guard!(Files, all of [FILES]);
guard!(Terminal, all of [TERMINAL]);
guard!(Tunnel, all of [TUNNEL]);
guard!(Log, all of [LOG]);
guard!(Ssh, all of API);
guard!(AnyUser, any of API);
