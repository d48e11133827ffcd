//! The agent's files. They travel in snapshots, so none may hold a secret.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{MetadataExt, lchown};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use rustix::fs::{Access, Mode, OFlags};
use rustix::process::geteuid;
use sandyard_protocol::launch::{ROOTLESS_STATE_DIR, STATE_DIR};

/// What the gate accepts.
pub const TRUST: StateFile = StateFile("trust.json");
/// Makes concurrent `start`s take turns.
pub const START_LOCK: StateFile = StateFile("start.lock");
/// Held for as long as the server lives. Unlike a pid file, a lock is in no snapshot.
pub const SERVER_LOCK: StateFile = StateFile("server.lock");
/// How far the current boot has come.
pub const JOURNAL: StateFile = StateFile("journal.json");
pub const BOOT_LOG: StateFile = StateFile("boot.log");
/// Names the VM whose first checkout has begun, so that what is in the folder is its doing.
pub const CHECKING_OUT: StateFile = StateFile("checking-out");
/// Names the VM whose first checkout is behind it.
pub const CHECKED_OUT: StateFile = StateFile("checked-out");
/// Names the VM that built this disk and found no secret on it, and says what went into it.
pub const SEAL: StateFile = StateFile("seal");
/// The host keys that a checkout over SSH accepts.
pub const KNOWN_HOSTS: StateFile = StateFile("known_hosts");
/// The outcomes of bounded commands.
pub const RECEIPTS: StateFile = StateFile("receipts.jsonl");
/// The outcomes of tasks.
pub const TASKS: StateFile = StateFile("tasks.jsonl");

pub fn folder() -> &'static Path {
    static FOLDER: LazyLock<&Path> = LazyLock::new(|| {
        // Any user could have put something there.
        let is_prepared = fs::symlink_metadata(ROOTLESS_STATE_DIR)
            .is_ok_and(|found| found.is_dir() && found.uid() == geteuid().as_raw());
        Path::new(if is_prepared && !is_usable(STATE_DIR) { ROOTLESS_STATE_DIR } else { STATE_DIR })
    });
    &FOLDER
}

/// Creates the folder if it can.
pub fn is_usable(folder: impl AsRef<Path>) -> bool {
    fs::create_dir_all(&folder).is_ok()
        && rustix::fs::access(folder.as_ref(), Access::WRITE_OK | Access::EXEC_OK).is_ok()
}

pub struct StateFile(&'static str);

impl StateFile {
    pub fn path(&self) -> PathBuf {
        folder().join(self.0)
    }

    /// Only a file that is known not to exist gives `None`.
    pub fn read(&self) -> Result<Option<String>> {
        self.attempt("read", |path| unless_absent(fs::read_to_string(path)))
    }

    pub fn remove(&self) -> Result<()> {
        self.attempt("remove", |path| unless_absent(fs::remove_file(path)).map(drop))
    }

    /// Readers see the old content or the new, never a part.
    pub fn replace(&self, content: impl AsRef<[u8]>) -> Result<()> {
        self.attempt("write", |path| swap_in(path, |file| file.write_all(content.as_ref())))
    }

    /// Like [`replace`](Self::replace), but it also outlasts a power cut.
    pub fn replace_durably(&self, content: impl AsRef<[u8]>) -> Result<()> {
        self.attempt("write", |path| {
            swap_in(path, |file| file.write_all(content.as_ref()).and_then(|()| file.sync_all()))?;
            File::open(folder())?.sync_all()
        })
    }

    pub fn append(&self, content: impl AsRef<[u8]>) -> Result<()> {
        self.attempt("write", |path| {
            File::options().create(true).append(true).open(path)?.write_all(content.as_ref())
        })
    }

    /// Makes what has been appended outlast a power cut.
    pub fn sync(&self) -> Result<()> {
        self.attempt("sync", |path| {
            File::open(path)?.sync_data()?;
            File::open(folder())?.sync_all()
        })
    }

    /// Waits for the lock, which lasts as long as the returned file.
    pub fn lock(&self) -> Result<File> {
        self.attempt("lock", |path| {
            let file = open_lock(path)?;
            file.lock().map(|()| file)
        })
    }

    /// `None` if another process holds the lock.
    pub fn try_lock(&self) -> Result<Option<File>> {
        self.attempt("lock", |path| {
            let file = open_lock(path)?;
            match file.try_lock() {
                Ok(()) => Ok(Some(file)),
                Err(TryLockError::WouldBlock) => Ok(None),
                Err(TryLockError::Error(error)) => Err(error),
            }
        })
    }

    fn attempt<T>(&self, verb: &str, act: impl FnOnce(&Path) -> io::Result<T>) -> Result<T> {
        let path = self.path();
        act(&path).with_context(|| format!("cannot {verb} {}", path.display()))
    }
}

/// Whether the agent that now runs needs this file. The others may be an earlier VM's.
pub fn is_in_use(path: &Path) -> bool {
    [TRUST, START_LOCK, SERVER_LOCK, JOURNAL].iter().any(|file| file.path() == path)
}

/// The user whose agent keeps its files here.
pub fn owner() -> io::Result<u32> {
    Ok(fs::metadata(folder())?.uid())
}

/// A promotion runs as root, and the forks' agents must be able to write what it leaves.
pub fn hand_back() -> Result<()> {
    let owner = owner()?;
    if geteuid().is_root() && owner != 0 {
        for entry in fs::read_dir(folder())? {
            lchown(entry?.path(), Some(owner), None)
                .context("cannot hand back the agent's files")?;
        }
    }
    Ok(())
}

pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        result => result.map(Some),
    }
}

fn swap_in(path: &Path, fill: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
    let draft = path.with_added_extension("new");
    fill(&mut File::create(&draft)?)?;
    fs::rename(draft, path)
}

/// Read-only, so that a file which another user left in the image will do.
fn open_lock(path: &Path) -> io::Result<File> {
    let flags = OFlags::RDONLY | OFlags::CREATE | OFlags::CLOEXEC;
    Ok(rustix::fs::open(path, flags, Mode::from_raw_mode(0o644))?.into())
}
