//! VMs as every vendor is made to describe them.

use std::collections::BTreeMap;
use std::io::Read;
use std::sync::OnceLock;
use std::time::Duration;

use bytes::Bytes;
use flate2::Compression;
use flate2::read::GzDecoder;
use flate2::write::GzEncoder;
use jiff::Timestamp;

use crate::{Network, Sleep, Tags};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Vm {
    /// What the vendor's own tools call it.
    pub id: String,
    /// What it was created under, where that is not its id.
    pub name: Option<String>,
    /// `None` if it is not one of Sandyard's.
    pub tags: Option<Tags>,
    pub state: State,
    /// Tells the current boot, or the last one, from all others. A list may leave it out, but then
    /// gives a [`url`](Self::url) that changes with each boot.
    pub boot: Option<String>,
    /// Where each published port is reached. A list may leave them out, and so may a stopped VM.
    pub routes: BTreeMap<u16, String>,
    /// When the vendor will stop it, while it runs on a lease.
    pub lease_ends: Option<Timestamp>,
    /// When the vendor will delete it, disk and all, on a plan that forces this.
    pub expires: Option<Timestamp>,
    /// The snapshot that the vendor holds as current, where a stop makes one by itself.
    pub snapshot: Option<String>,
    /// The snapshot from which this boot started. A list may leave it out.
    pub booted_from: Option<String>,
    pub image: Option<String>,
    pub size: Size,
    pub region: Option<String>,
}

impl Vm {
    pub fn name(&self) -> &str {
        self.name.as_ref().unwrap_or(&self.id)
    }

    /// The route to its lowest port.
    pub fn url(&self) -> Option<&String> {
        self.routes.values().next()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum State {
    /// A create of several calls got part of the way, so it may lack its tags. Nobody has been in it.
    Unfinished,
    Starting,
    Running,
    /// Frozen, with its memory kept.
    Paused,
    Stopping,
    /// Also a paused one, at a vendor that does not say which it is.
    Stopped,
    /// A state that this version does not know. It is waited out, and never acted upon.
    #[default]
    Unknown,
}

/// An address that has to be asked for, and that lasts only for a time.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Route {
    pub id: String,
    pub url: String,
    pub expires: Timestamp,
}

/// A part left out is the vendor's choice, or a golden's.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Size {
    pub millicpus: Option<u64>,
    pub memory_bytes: Option<u64>,
}

/// Everything that a vendor is told about a new VM. Only its network holds secrets.
#[derive(Clone, Debug)]
pub struct Launch {
    /// Unique and unguessable, from `[a-z0-9-]`.
    pub name: String,
    pub tags: Tags,
    pub source: Source,
    pub size: Size,
    /// The account's usual one if `None`. A fork stays in its golden's.
    pub region: Option<String>,
    pub network: Network,
    /// The guest ports to publish. No other may be reachable.
    pub ports: Vec<u16>,
    /// How long each boot may last unless renewed, where the vendor has leases.
    pub lease: Duration,
    /// For a vendor that has to be told now, or that may put it to sleep by itself.
    pub sleep: Sleep,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// The vendor's own image if `None`.
    Image(Option<String>),
    /// Some vendors fork whatever snapshot the golden has at the time, without complaint, so check
    /// [`Vm::booted_from`].
    Fork { golden: String, snapshot: String },
    /// Exactly this snapshot of a stopped workspace, and none of its settings. The copy needs
    /// nothing of the workspace once it runs, and what is deleted in it is in no snapshot of it.
    Copy { workspace: String, snapshot: String },
}

#[derive(Clone, Debug, Default)]
pub struct Page {
    pub vms: Vec<Vm>,
    pub next: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Snapshot {
    pub id: String,
    /// The [boot](Vm::boot) at whose end it was taken.
    pub boot: String,
    /// It is whole, and has neither expired nor been deleted.
    pub usable: bool,
}

/// A program packed once, as the gzipped tar that vendors take, however many VMs it goes to.
#[derive(Clone, Debug)]
pub struct Executable {
    path: String,
    archive: Bytes,
    content: OnceLock<Bytes>,
}

impl Executable {
    /// `path` is the absolute path that it gets in the guest.
    pub fn pack(path: String, content: &[u8]) -> std::io::Result<Self> {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        header.set_uid(0);
        header.set_gid(0);
        let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
        tar.append_data(&mut header, path.trim_start_matches('/'), content)?;
        Ok(Self { path, archive: tar.into_inner()?.finish()?.into(), content: OnceLock::new() })
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// To be unpacked at `/`.
    pub(crate) fn archive(&self) -> Bytes {
        self.archive.clone()
    }

    /// For a vendor that takes no archives. It is held in memory only once one has asked.
    pub(crate) fn content(&self) -> Bytes {
        let unpack = || -> Option<Bytes> {
            let mut tar = tar::Archive::new(GzDecoder::new(&self.archive[..]));
            let mut content = Vec::new();
            tar.entries().ok()?.next()?.ok()?.read_to_end(&mut content).ok()?;
            Some(content.into())
        };
        self.content.get_or_init(|| unpack().expect("it was packed here")).clone()
    }
}

/// Vendors keep a record of arguments, so no secret may be among them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Command {
    pub program: String,
    pub args: Vec<String>,
    /// Otherwise, and where the vendor gives no root, it runs as the image's user.
    pub as_root: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Output {
    pub exit_code: i32,
    /// The first 4 KiB of stdout and stderr together.
    pub text: String,
}
