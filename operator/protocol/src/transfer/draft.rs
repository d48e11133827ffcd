//! Files and links are made beside their target and renamed over it, so that whoever looks sees the
//! old one or the whole new one.

use std::ffi::OsStr;
use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufRead, Write};

use rustix::fs::{self, AtFlags, Mode, OFlags, Timespec, Timestamps};

use super::folder::{Folder, stamp};
use super::{Meter, refusal};
use crate::files::{Attributes, FileKind};

/// A file in the making. Dropped before its [`commit`](Self::commit), it leaves nothing behind.
pub struct Draft<'a> {
    temporary: Temporary<'a>,
    target: &'a OsStr,
    file: File,
    size: u64,
}

impl<'a> Draft<'a> {
    pub fn new(folder: &'a Folder, target: &'a OsStr) -> io::Result<Self> {
        folder.demand(target, FileKind::File)?;
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let create = |name: &str| fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR);
        let (temporary, file) = Temporary::new(folder, create)?;
        Ok(Self { temporary, target, file: file.into(), size: 0 })
    }

    pub fn fill(mut self, mut content: impl BufRead, meter: Meter<'_>) -> io::Result<Self> {
        while let piece @ [_, ..] = content.fill_buf()? {
            self.file.write_all(piece)?;
            let count = piece.len();
            content.consume(count);
            self.size += count as u64;
            meter(count as u64);
        }
        Ok(self)
    }

    pub fn sync(&self) -> io::Result<()> {
        self.file.sync_all()
    }

    /// Returns the file's size.
    pub fn commit(self, attributes: Attributes) -> io::Result<u64> {
        if let Some(size) = attributes.size.filter(|&size| size != self.size) {
            return Err(refusal(format!("{} bytes arrived instead of {size}", self.size)));
        }
        let replaced = self.temporary.folder.demand(self.target, FileKind::File)?;
        let mode = attributes.mode.or(replaced.map(|old| old.mode));
        stamp(&self.file, Attributes { mode, ..attributes })?;
        self.temporary.rename(self.target)?;
        Ok(self.size)
    }
}

/// Where the link leads is not checked, because nothing here ever follows it.
pub(super) fn link(folder: &Folder, name: &OsStr, leads_to: &OsStr, mtime: u64) -> io::Result<()> {
    let (temporary, ()) = Temporary::new(folder, |name| fs::symlinkat(leads_to, folder, name))?;
    let time = Timespec { tv_sec: mtime.try_into().unwrap_or_default(), tv_nsec: 0 };
    let times = Timestamps { last_access: time, last_modification: time };
    fs::utimensat(folder, &temporary.name, &times, AtFlags::SYMLINK_NOFOLLOW)?;
    temporary.rename(name)
}

struct Temporary<'a> {
    folder: &'a Folder,
    name: String,
    renamed: bool,
}

impl<'a> Temporary<'a> {
    fn new<T>(
        folder: &'a Folder,
        create: impl FnOnce(&str) -> rustix::io::Result<T>,
    ) -> io::Result<(Self, T)> {
        // Unguessable, and costs no system call.
        let name = format!(".sandyard-{:016x}.part", RandomState::new().hash_one(()));
        let created = create(&name)?;
        Ok((Self { folder, name, renamed: false }, created))
    }

    fn rename(mut self, target: &OsStr) -> io::Result<()> {
        fs::renameat(self.folder, &self.name, self.folder, target)?;
        self.renamed = true;
        Ok(())
    }
}

impl Drop for Temporary<'_> {
    fn drop(&mut self) {
        if !self.renamed {
            fs::unlinkat(self.folder, &self.name, AtFlags::empty()).ok();
        }
    }
}
