//! Small files and folders, each in one call. A relative path starts at the workspace folder.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use reqwest::{Method, StatusCode};
use url::form_urlencoded::byte_serialize;

use super::{Error, UserClient, json};
use crate::files::{Binary, Listing, NewBinary, NewText, Stat, Text, Written, routes};
use crate::launch::WORKSPACE_DIR;

impl UserClient {
    pub async fn list(&self, path: impl AsRef<Path>) -> Result<Listing, Error> {
        json(self.brief(Method::GET, &with_path(routes::LIST, path))).await
    }

    /// `None` if the parent exists and holds nothing of that name.
    pub async fn stat(&self, path: impl AsRef<Path>) -> Result<Option<Stat>, Error> {
        match json(self.brief(Method::GET, &with_path(routes::STAT, path))).await {
            Err(Error::Status { status: StatusCode::NOT_FOUND, .. }) => Ok(None),
            answer => answer.map(Some),
        }
    }

    pub async fn read_text(&self, path: impl AsRef<Path>) -> Result<Text, Error> {
        json(self.brief(Method::GET, &with_path(routes::TEXT, path))).await
    }

    pub async fn write_text(&self, path: impl AsRef<Path>, text: &str) -> Result<Written, Error> {
        let body = NewText { text: text.to_owned() };
        json(self.brief(Method::PUT, &with_path(routes::TEXT, path)).json(&body)).await
    }

    pub async fn read_binary(&self, path: impl AsRef<Path>) -> Result<Vec<u8>, Error> {
        let file: Binary = json(self.brief(Method::GET, &with_path(routes::BINARY, path))).await?;
        BASE64.decode(file.base64).map_err(|_| Error::Garbled)
    }

    pub async fn write_binary(
        &self,
        path: impl AsRef<Path>,
        content: &[u8],
    ) -> Result<Written, Error> {
        let body = NewBinary { base64: BASE64.encode(content) };
        json(self.brief(Method::PUT, &with_path(routes::BINARY, path)).json(&body)).await
    }

    pub async fn mkdir(&self, path: impl AsRef<Path>) -> Result<Written, Error> {
        json(self.brief(Method::POST, &with_path(routes::MKDIR, path))).await
    }
}

/// Encodes bytes, not text, because a name need not be UTF-8.
pub(super) fn with_path(route: &str, path: impl AsRef<Path>) -> String {
    let path = Path::new(WORKSPACE_DIR).join(path);
    format!("{route}?path={}", byte_serialize(path.as_os_str().as_bytes()).collect::<String>())
}
