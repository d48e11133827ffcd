//! From the path that a caller wrote to an open folder, without following a link.

use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path, PathBuf};
use std::{fmt, io};

use anyhow::{Result, ensure};
use sandyard_protocol::files::{MAX_PATH_CHARS, Stat};
use sandyard_protocol::launch::WORKSPACE_DIR;
use sandyard_protocol::transfer::Folder;

/// Absolute, tidy, and at or below the workspace folder.
#[derive(Clone)]
pub struct WorkspacePath(PathBuf);

impl WorkspacePath {
    pub fn new(bytes: &[u8]) -> Result<Self> {
        let path = Path::new(OsStr::from_bytes(bytes));
        let length = path.to_string_lossy().chars().count();
        ensure!(length <= MAX_PATH_CHARS, "a path may have at most {MAX_PATH_CHARS} characters");
        ensure!(!bytes.contains(&0), "a path may not hold NUL");
        ensure!(
            !path.components().any(|part| part == Component::ParentDir),
            "a path may not hold .."
        );
        ensure!(path.starts_with(WORKSPACE_DIR), "a path must be at or below {WORKSPACE_DIR}");
        Ok(Self(path.components().collect()))
    }

    pub fn as_path(&self) -> &Path {
        &self.0
    }

    pub fn locate(&self) -> io::Result<Place<'_>> {
        self.locate_by(Folder::enter)
    }

    /// Walks down from the root to the parent, with one `step` for each name.
    pub fn locate_by(
        &self,
        step: impl Fn(&Folder, &OsStr) -> io::Result<Folder>,
    ) -> io::Result<Place<'_>> {
        let mut names = self.0.iter();
        let name = names.next_back().expect("the workspace folder has a name");
        let parent = names.skip(1).try_fold(Folder::open(Path::new("/"))?, |folder, name| {
            step(&folder, name).map_err(|error| io::Error::other(format!("{name:?}: {error}")))
        })?;
        Ok(Place { parent, name, path: self })
    }
}

impl fmt::Display for WorkspacePath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.display().fmt(f)
    }
}

/// A name in an open folder. Nothing need be there yet.
pub struct Place<'a> {
    pub parent: Folder,
    pub name: &'a OsStr,
    path: &'a WorkspacePath,
}

impl Place<'_> {
    pub fn stat(&self) -> io::Result<Option<Stat>> {
        self.parent.stat(self.name)
    }

    pub fn file(&self) -> io::Result<(File, Stat)> {
        self.parent.file(self.name)
    }

    pub fn enter(&self) -> io::Result<Folder> {
        self.parent.enter(self.name)
    }

    /// Fails if the path has come to lead elsewhere. Holding the folder open is what keeps a write
    /// from following; this keeps it from being reported as done at a path where it is not.
    pub fn confirm(&self) -> io::Result<()> {
        if self.path.locate()?.parent.is(&self.parent)? {
            return Ok(());
        }
        Err(io::Error::other("its folder was replaced meanwhile"))
    }
}
