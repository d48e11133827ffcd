//! Repairs that a fresh or restored VM may need. A boot goes on without them.

use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::time::Instant;
use std::{fs, io};

use rustix::fs::statvfs;
use rustix::mount::{MountFlags, mount_remount};
use walkdir::WalkDir;

use super::log;
use crate::state::unless_absent;
use crate::variables::Variables;

const SHARED_MEMORY: &str = "/dev/shm";

pub fn run(variables: &Variables) {
    let home = Path::new(variables.get("HOME").unwrap_or_default());
    optional("display-locks", clear_display_locks);
    optional("browser-locks", || clear_browser_locks(home));
    optional("shared-memory", grow_shared_memory);
}

fn optional(name: &str, work: impl FnOnce() -> io::Result<()>) {
    let began = Instant::now();
    let failure = work().err().map(|error| error.to_string());
    log::outcome(&format!("{name} (optional)"), began, failure.as_deref());
}

fn clear_display_locks() -> io::Result<()> {
    let locks = names_in("/tmp")
        .filter_map(|name| name.strip_prefix(".X")?.strip_suffix("-lock")?.parse::<u32>().ok());
    let sockets =
        names_in("/tmp/.X11-unix").filter_map(|name| name.strip_prefix('X')?.parse().ok());
    locks.chain(sockets).try_for_each(|display| {
        let lock = format!("/tmp/.X{display}-lock").into();
        clear_if_stale(format!("/tmp/.X11-unix/X{display}").into(), [lock])
    })
}

/// Chromium, and whatever is built on it, keeps its profile a level or two under `~/.config`.
fn clear_browser_locks(home: &Path) -> io::Result<()> {
    let entries = WalkDir::new(home.join(".config")).max_depth(2).into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_dir()).try_for_each(|profile| {
        let file = |name| profile.path().join(name);
        clear_if_stale(file("SingletonSocket"), ["SingletonLock", "SingletonCookie"].map(file))
    })
}

/// Locks come back from a snapshot without their process, whose id may now be another's. Only the
/// socket tells whether the owner lives.
fn clear_if_stale(socket: PathBuf, locks: impl IntoIterator<Item = PathBuf>) -> io::Result<()> {
    if UnixStream::connect(&socket).is_ok() {
        return Ok(());
    }
    let mut files = locks.into_iter().chain([socket]);
    files.try_for_each(|file| unless_absent(fs::remove_file(file)).map(drop))
}

fn names_in(folder: &str) -> impl Iterator<Item = String> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok())
}

/// Browsers crash in the 64 MB that many VMs start with.
fn grow_shared_memory() -> io::Result<()> {
    let system = rustix::system::sysinfo();
    let half_of_memory = system.totalram * u64::from(system.mem_unit) / 2;
    let mounted = statvfs(SHARED_MEMORY)?;
    // The size is rounded to whole blocks.
    if (mounted.f_blocks + 1) * mounted.f_frsize > half_of_memory {
        return Ok(());
    }
    Ok(mount_remount(SHARED_MEMORY, MountFlags::NOSUID | MountFlags::NODEV, "size=50%")?)
}
