//! Disks are folders of the host, and snapshots are copies of them.

use std::collections::BTreeSet;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

/// The one image. The host lends it the programs.
const FOLDERS: [(&str, u32); 7] = [
    ("etc", 0o755),
    ("home", 0o755),
    ("root", 0o700),
    ("run", 0o755),
    ("tmp", 0o1777),
    ("var/lib", 0o755),
    ("var/tmp", 0o1777),
];
pub const HOSTS: &str = "127.0.0.1 localhost guest\n";
const FILES: [(&str, &str); 4] = [
    ("etc/passwd", "root:x:0:0:root:/root:/bin/sh\n"),
    ("etc/group", "root:x:0:\n"),
    ("etc/hosts", HOSTS),
    ("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n"),
];

/// Holds all that the simulator writes, and is removed when dropped.
pub struct Scratch(PathBuf);

impl Scratch {
    pub fn create() -> Result<Self> {
        let private = Permissions::from_mode(0o700);
        let folder =
            tempfile::Builder::new().prefix("sandyard-sim.").permissions(private).tempdir();
        Ok(Self(folder.context("cannot make a folder for disks")?.keep()))
    }

    pub fn store(&self) -> Store {
        Store { root: self.0.clone(), serial: AtomicU64::new(0) }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove(&self.0);
    }
}

/// Hands out places in the scratch folder.
pub struct Store {
    root: PathBuf,
    serial: AtomicU64,
}

impl Store {
    pub fn reserve(&self, kind: &str) -> Folder {
        Folder(self.root.join(format!("{kind}-{}", self.serial.fetch_add(1, Ordering::Relaxed))))
    }
}

/// Made by its holder, and removed in the background when dropped.
pub struct Folder(PathBuf);

impl Folder {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime.spawn_blocking(move || remove(&path));
        }
    }
}

pub struct Disk {
    folder: Option<Folder>,
    /// In light mode, which has no folder, this is all that a disk holds.
    pub(super) uploaded: Mutex<BTreeSet<PathBuf>>,
}

impl Disk {
    pub(super) fn new(folder: Option<Folder>) -> Self {
        Self { folder, uploaded: Mutex::default() }
    }

    pub fn folder(&self) -> Option<&Path> {
        self.folder.as_ref().map(Folder::path)
    }

    /// Copies `source`, or else the image.
    pub async fn fill(&self, source: Option<Arc<Disk>>) -> Result<()> {
        if let Some(source) = &source {
            *self.uploaded.lock() = source.uploaded.lock().clone();
        }
        let Some(root) = self.folder().map(Path::to_owned) else { return Ok(()) };
        tokio::task::spawn_blocking(move || match source.as_deref().and_then(Disk::folder) {
            Some(source) => copy(source, &root),
            None => lay_out_image(&root).context("cannot write the image"),
        })
        .await?
    }
}

fn lay_out_image(root: &Path) -> io::Result<()> {
    for (folder, mode) in FOLDERS {
        fs::create_dir_all(root.join(folder))?;
        fs::set_permissions(root.join(folder), Permissions::from_mode(mode))?;
    }
    FILES.iter().try_for_each(|(file, text)| fs::write(root.join(file), text))
}

/// `cp` keeps links, sockets, modes and times, and shares blocks where the file system can.
fn copy(from: &Path, to: &Path) -> Result<()> {
    let cp = Command::new("cp").args(["-a", "--reflink=auto"]).args([from, to]).output();
    let cp = cp.context("cannot run cp")?;
    ensure!(cp.status.success(), "{}", String::from_utf8_lossy(&cp.stderr).trim());
    Ok(())
}

fn remove(path: &Path) {
    if fs::remove_dir_all(path).is_ok() || !path.exists() {
        return;
    }
    // A guest may have left folders that their owner cannot write to.
    let opened = Command::new("chmod").args(["-R", "u+rwX"]).arg(path).output();
    if let Err(error) = opened.and_then(|_| fs::remove_dir_all(path)) {
        eprintln!("cannot remove {}: {error}", path.display());
    }
}
