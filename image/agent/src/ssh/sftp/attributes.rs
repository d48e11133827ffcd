//! Setting a file's attributes.

use std::fs::{self, File, OpenOptions, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, chown, fchown};
use std::path::Path;

use russh_sftp::protocol::FileAttributes;
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, futimens, utimensat};

pub fn mode(attributes: &FileAttributes) -> Option<u32> {
    attributes.permissions.map(|mode| mode & 0o7777)
}

pub fn apply(path: &Path, attributes: &FileAttributes) -> io::Result<()> {
    if let Some(size) = attributes.size {
        OpenOptions::new().write(true).open(path)?.set_len(size)?;
    }
    if attributes.uid.is_some() || attributes.gid.is_some() {
        chown(path, attributes.uid, attributes.gid)?;
    }
    if let Some(mode) = mode(attributes) {
        fs::set_permissions(path, Permissions::from_mode(mode))?;
    }
    times(attributes).map_or(Ok(()), |times| Ok(utimensat(CWD, path, &times, AtFlags::empty())?))
}

pub fn apply_to_open(file: &File, attributes: &FileAttributes) -> io::Result<()> {
    if let Some(size) = attributes.size {
        file.set_len(size)?;
    }
    if attributes.uid.is_some() || attributes.gid.is_some() {
        fchown(file, attributes.uid, attributes.gid)?;
    }
    if let Some(mode) = mode(attributes) {
        file.set_permissions(Permissions::from_mode(mode))?;
    }
    times(attributes).map_or(Ok(()), |times| Ok(futimens(file, &times)?))
}

fn times(attributes: &FileAttributes) -> Option<Timestamps> {
    let at = |seconds: u32| Timespec { tv_sec: seconds.into(), tv_nsec: 0 };
    Some(Timestamps {
        last_access: at(attributes.atime?),
        last_modification: at(attributes.mtime?),
    })
}
