//! Files at or below the workspace folder. Each route takes the path as the query parameter `path`
//! and needs the `files` scope.

use serde::{Deserialize, Serialize};

pub mod routes {
    /// `GET`: a [`Listing`](super::Listing).
    pub const LIST: &str = "/.sandyard/v1/files/list";
    /// `GET`: a [`Stat`](super::Stat), or 404 if only the last part of the path is missing.
    pub const STAT: &str = "/.sandyard/v1/files/stat";
    /// `GET`: a [`Text`](super::Text). `PUT`: takes a [`NewText`](super::NewText).
    pub const TEXT: &str = "/.sandyard/v1/files/text";
    /// `GET`: a [`Binary`](super::Binary). `PUT`: takes a [`NewBinary`](super::NewBinary).
    pub const BINARY: &str = "/.sandyard/v1/files/binary";
    /// `POST`: creates a folder and its parents.
    pub const MKDIR: &str = "/.sandyard/v1/files/mkdir";
    /// `GET`, `PUT`: a file's bytes, streamed. `PUT` also takes [`Attributes`](super::Attributes).
    pub const RAW: &str = "/.sandyard/v1/files/raw";
    /// `GET`, `PUT`: a folder's contents as a tar archive, streamed.
    pub const ARCHIVE: &str = "/.sandyard/v1/files/archive";
}

pub const MAX_PATH_CHARS: usize = 2048;
pub const MAX_ENTRIES: usize = 1000;
pub const MAX_TEXT_BYTES: usize = 256 << 10;
pub const MAX_BINARY_BYTES: usize = 10 << 20;

/// On a download: the [`Tally`] of what follows, as JSON.
pub const TALLY_HEADER: &str = "sandyard-tally";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
#[serde(rename_all = "camelCase")]
pub enum FileKind {
    File,
    Directory,
    Symlink,
    /// A socket, a named pipe or a device.
    Special,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Listing {
    pub path: String,
    /// Folders first, then by name.
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Entry {
    /// Bytes that are not UTF-8 show as U+FFFD.
    pub name: String,
    pub path: String,
    #[serde(rename = "type")]
    pub kind: FileKind,
    pub size: u64,
}

/// What is at a path. A link is described, not followed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Stat {
    #[serde(rename = "type")]
    pub kind: FileKind,
    pub size: u64,
    /// The nine permission bits.
    pub mode: u32,
    /// In seconds since 1970.
    pub mtime: u64,
}

/// What a file is given once it is whole.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
pub struct Attributes {
    /// The nine permission bits, in decimal. By default those of the file replaced, or else 0600.
    pub mode: Option<u32>,
    /// In seconds since 1970. By default now.
    pub mtime: Option<u64>,
    /// If given, a body of any other length is refused.
    pub size: Option<u64>,
}

impl From<Stat> for Attributes {
    fn from(stat: Stat) -> Self {
        Self { mode: Some(stat.mode), mtime: Some(stat.mtime), size: Some(stat.size) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Text {
    pub path: String,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewText {
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Binary {
    pub path: String,
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct NewBinary {
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Written {
    pub path: String,
}

/// How much a transfer holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Tally {
    /// Regular files.
    pub files: u64,
    /// Their sizes, added up.
    pub bytes: u64,
    /// Special files in a folder, which are left out.
    pub skipped: u64,
}

impl Tally {
    pub fn of_file(bytes: u64) -> Self {
        Self { files: 1, bytes, skipped: 0 }
    }
}
