//! The search for secrets on a disk that is to be forked.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Result, bail};
use rustix::process::geteuid;
use walkdir::{DirEntry, WalkDir};

use crate::boot::{log, mounts};
use crate::secrets::Secrets;

/// Fails if a file that changed in or after the second `since` holds a secret.
pub fn written_files(since: i64, secrets: &Secrets) -> Result<()> {
    if !secrets.any_to_search_for() {
        return Ok(());
    }
    let mounts = mounts::read()?;
    let disks = mounts.iter().filter_map(|(point, &disk)| disk.then_some(point));
    let on_this_mount = |entry: &DirEntry| entry.depth() == 0 || !mounts.contains_key(entry.path());
    let entries = disks.flat_map(|disk| WalkDir::new(disk).into_iter().filter_entry(on_this_mount));

    let mut closed = 0;
    for entry in entries {
        let (path, found) = match entry {
            Ok(entry) => (entry.path().to_owned(), secret_in(entry.path(), since, secrets)),
            Err(error) => (error.path().map(Path::to_owned).unwrap_or_default(), Err(error.into())),
        };
        match found {
            Ok(None) => {}
            Ok(Some(secret)) => bail!("{secret} was left in {}", path.display()),
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            // Every image has such files, and any `sudo apt-get` changes some.
            Err(error) if error.kind() == ErrorKind::PermissionDenied && !is_own(&path) => {
                closed += 1;
            }
            Err(error) => bail!("cannot search {}: {error}", path.display()),
        }
    }
    if closed > 0 {
        log::write(format_args!("seal: {closed} paths of other users could not be searched"));
    }
    Ok(())
}

fn secret_in<'a>(path: &Path, since: i64, secrets: &'a Secrets) -> io::Result<Option<&'a str>> {
    let metadata = fs::symlink_metadata(path)?;
    // Unlike the modification time, no archiver or `touch` can set this one back.
    if metadata.ctime() < since {
        Ok(None)
    } else if let Some(secret) = secrets.search(path.file_name().unwrap_or_default().as_bytes())? {
        Ok(Some(secret))
    } else if metadata.is_file() {
        secrets.search(File::open(path)?)
    } else if metadata.is_symlink() {
        secrets.search(fs::read_link(path)?.as_os_str().as_bytes())
    } else {
        Ok(None)
    }
}

fn is_own(path: &Path) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.uid() == geteuid().as_raw())
}
