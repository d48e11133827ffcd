//! Removes files, and only from the disk that the snapshot is of.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use sandyard_protocol::launch::WORKSPACE_DIR;

use super::unless_missing;
use crate::boot::mounts::{self, Mounts};

/// Keys and histories are smaller than this, and caches are not worth the time.
const MAX_BLANKED_BYTES: u64 = 1 << 20;

pub struct Eraser {
    mounts: Mounts,
    /// Paths with no link among their folders, each with what it is to hold if it is to stay.
    planned: Vec<(PathBuf, Option<String>)>,
}

impl Eraser {
    pub(super) fn new() -> Result<Self> {
        Ok(Self { mounts: mounts::read()?, planned: Vec::new() })
    }

    /// A link is removed itself, and what it points to stays.
    pub(super) fn remove(&mut self, path: &Path) -> Result<()> {
        locate(path)?.map_or(Ok(()), |real| self.plan(path, real, None))
    }

    /// Passes over what is in memory or read-only, since no workspace leaves anything there.
    pub(super) fn remove_if_on_disk(&mut self, path: &Path) -> Result<()> {
        let real = locate(path)?.filter(|real| self.mount_of(real).1);
        real.map_or(Ok(()), |real| self.plan(path, real, None))
    }

    /// For a file that has to stay, with its owner and mode.
    pub(super) fn rewrite(&mut self, path: &Path, edit: fn(&str) -> String) -> Result<()> {
        let is_file = |real: &PathBuf| real.is_file() && !real.is_symlink();
        let real = locate(path)?.filter(|real| self.mount_of(real).1).filter(is_file);
        let Some(real) = real else { return Ok(()) };
        let old =
            fs::read_to_string(&real).with_context(|| format!("cannot read {}", path.display()))?;
        let new = edit(&old);
        if new == old { Ok(()) } else { self.plan(path, real, Some(new)) }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.planned.iter().map(|(path, _)| path.as_path())
    }

    pub fn erase(self) -> Result<()> {
        // A snapshot may be of a disk's blocks, in which a removed file can still be read.
        self.paths().for_each(blank);
        if !self.planned.is_empty() {
            rustix::fs::sync();
        }
        for (path, content) in &self.planned {
            let done = match content {
                Some(content) => fs::write(path, content),
                None if super::is_real_folder(path) => fs::remove_dir_all(path),
                None => fs::remove_file(path),
            };
            unless_missing(done).with_context(|| format!("cannot remove {}", path.display()))?;
        }
        Ok(())
    }

    fn plan(&mut self, named: &Path, real: PathBuf, content: Option<String>) -> Result<()> {
        let (named, (mount, _)) = (named.display(), self.mount_of(&real));
        // Any other may be a share or a folder of the host, which the source and others still use.
        let is_own = ["/", WORKSPACE_DIR].iter().any(|own| mount == Path::new(own));
        ensure!(is_own, "{named} leads to {}, which is not the golden's disk", mount.display());
        if let Some(inner) = self.mounts.keys().find(|point| point.starts_with(&real)) {
            bail!("{named} holds the mount {}", inner.display());
        }
        let holds_state = fs::canonicalize(crate::state::folder())?.starts_with(&real);
        ensure!(!holds_state, "{named} holds the agent's own files");
        if !self.planned.iter().any(|(path, content)| content.is_none() && real.starts_with(path)) {
            self.planned.push((real, content));
        }
        Ok(())
    }

    /// With whether it is a writable disk.
    fn mount_of(&self, real: &Path) -> (&Path, bool) {
        let mount = real.ancestors().find_map(|folder| self.mounts.get_key_value(folder));
        mount.map(|(point, &disk)| (point.as_path(), disk)).expect("the root is a mount")
    }
}

/// Where a path that exists leads, its last part aside.
fn locate(path: &Path) -> Result<Option<PathBuf>> {
    let (Some(folder), Some(name)) = (path.parent(), path.file_name()) else {
        bail!("{} is the whole disk", path.display());
    };
    let real = fs::canonicalize(folder).map(|folder| folder.join(name));
    let found = real.and_then(|real| real.symlink_metadata().map(|_| real));
    unless_missing(found).with_context(|| format!("cannot look at {}", path.display()))
}

/// Opens up folders, such as those of Go's read-only cache, and overwrites small files. What fails
/// here is left for the removal to report.
fn blank(root: &Path) {
    let mut pending = vec![root.to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        let allow =
            |bits| fs::set_permissions(&path, Permissions::from_mode(metadata.mode() | bits));
        if metadata.is_dir() {
            allow(0o700).ok();
            pending.extend(super::entries(&path).unwrap_or_default());
        // A file with another name is that one's too, as in pnpm's store.
        } else if metadata.is_file() && metadata.nlink() == 1 && metadata.len() <= MAX_BLANKED_BYTES
        {
            let file = allow(0o200).and_then(|()| File::options().write(true).open(&path));
            file.and_then(|mut file| io::copy(&mut io::repeat(0).take(metadata.len()), &mut file))
                .ok();
        }
    }
}
