//! An open folder, and what can be done to the names directly in it.

use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use rustix::fs::{self, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::Errno;

use super::refusal;
use crate::files::{Attributes, FileKind, Stat};

/// Without set-user-id and its kin, which nobody may plant on another's machine.
const PERMISSION_BITS: u32 = 0o777;

const READ: OFlags = OFlags::RDONLY.union(OFlags::CLOEXEC);

/// Every `name` must be a single component other than `..`.
pub struct Folder(File);

impl Folder {
    /// The one call that follows links. It is for a path that the caller trusts.
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(fs::open(path, READ | OFlags::DIRECTORY, Mode::empty())?.into()))
    }

    pub fn enter(&self, name: &OsStr) -> io::Result<Self> {
        match fs::openat(self, name, READ | OFlags::DIRECTORY | OFlags::NOFOLLOW, Mode::empty()) {
            Ok(folder) => Ok(Self(folder.into())),
            Err(errno) => {
                // Only to say why in plain words.
                self.demand(name, FileKind::Directory)?;
                Err(errno.into())
            }
        }
    }

    /// Also tells whether the folder is new.
    pub fn enter_or_create(&self, name: &OsStr, mode: Mode) -> io::Result<(Self, bool)> {
        match fs::mkdirat(self, name, mode) {
            made @ (Ok(()) | Err(Errno::EXIST)) => Ok((self.enter(name)?, made.is_ok())),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Opens a regular file for reading.
    pub fn file(&self, name: &OsStr) -> io::Result<(File, Stat)> {
        // Opening a device can have effects, so look first. The flags and the second look are for
        // what is swapped in between.
        self.demand(name, FileKind::File)?;
        let flags = READ | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY;
        let file = File::from(fs::openat(self, name, flags, Mode::empty())?);
        let stat = describe(&fs::fstat(&file)?);
        check_kind(stat.kind, FileKind::File)?;
        Ok((file, stat))
    }

    /// `None` if nothing has that name.
    pub fn stat(&self, name: &OsStr) -> io::Result<Option<Stat>> {
        match fs::statat(self, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(describe(&stat))),
            Err(Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// Fails if something of another kind has that name.
    pub(super) fn demand(&self, name: &OsStr, kind: FileKind) -> io::Result<Option<Stat>> {
        let stat = self.stat(name)?;
        stat.map_or(Ok(()), |stat| check_kind(stat.kind, kind))?;
        Ok(stat)
    }

    /// In no order, and without those that vanish meanwhile.
    pub fn entries(&self) -> io::Result<impl Iterator<Item = io::Result<(OsString, Stat)>>> {
        let look_up = |entry: Result<fs::DirEntry, Errno>| {
            let name = OsString::from_vec(entry?.file_name().to_bytes().to_vec());
            if matches!(name.as_bytes(), b"." | b"..") {
                return Ok(None);
            }
            Ok(self.stat(&name)?.map(|stat| (name, stat)))
        };
        Ok(Dir::read_from(self)?.map(look_up).filter_map(Result::transpose))
    }

    pub fn is(&self, other: &Self) -> io::Result<bool> {
        let identity = |folder: &Self| folder.0.metadata().map(|own| (own.dev(), own.ino()));
        Ok(identity(self)? == identity(other)?)
    }

    pub(super) fn own_stat(&self) -> io::Result<Stat> {
        Ok(describe(&fs::fstat(self)?))
    }

    pub(super) fn stamp(&self, attributes: Attributes) -> io::Result<()> {
        stamp(&self.0, attributes)
    }
}

impl AsFd for Folder {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

pub(super) fn stamp(file: &File, Attributes { mode, mtime, .. }: Attributes) -> io::Result<()> {
    if let Some(mode) = mode {
        file.set_permissions(Permissions::from_mode(mode & PERMISSION_BITS))?;
    }
    if let Some(seconds) = mtime {
        let time = UNIX_EPOCH.checked_add(Duration::from_secs(seconds));
        file.set_modified(time.ok_or_else(|| refusal("has an impossible time"))?)?;
    }
    Ok(())
}

fn check_kind(found: FileKind, wanted: FileKind) -> io::Result<()> {
    Err(refusal(match found {
        _ if found == wanted => return Ok(()),
        FileKind::File => "is a file, not a folder",
        FileKind::Directory => "is a folder, not a file",
        FileKind::Symlink => "is a symbolic link, and links are not followed",
        FileKind::Special => "is a special file",
    }))
}

fn describe(stat: &fs::Stat) -> Stat {
    // It is narrower on macOS.
    let mode: u32 = stat.st_mode as _;
    Stat {
        kind: match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile => FileKind::File,
            FileType::Directory => FileKind::Directory,
            FileType::Symlink => FileKind::Symlink,
            _ => FileKind::Special,
        },
        size: stat.st_size.try_into().unwrap_or_default(),
        mode: mode & PERMISSION_BITS,
        mtime: stat.st_mtime.try_into().unwrap_or_default(),
    }
}
