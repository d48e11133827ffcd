//! From a folder to a tar archive.
//!
//! The blocks are written here because `tar::Builder` tidies names and link targets, and ends an
//! archive properly even when it is dropped half-way.

use std::ffi::OsStr;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{Access, AtFlags, accessat, readlinkat};
use tar::{EntryType, Header};

use super::{Folder, Meter, Sink, at, check_depth};
use crate::files::{FileKind, Stat, Tally};

const BLOCK: [u8; 512] = [0; 512];

/// Measures a folder, and finds what cannot be read while that can still be explained: once an
/// archive is under way, all that can be done is to cut it.
pub fn survey(root: &Folder) -> io::Result<Tally> {
    let mut tally = Tally::default();
    walk(root, Path::new(""), 0, &mut |found| {
        match found.stat.kind {
            FileKind::File => {
                accessat(found.folder, found.name, Access::READ_OK, AtFlags::empty())?;
                tally.files += 1;
                tally.bytes = tally.bytes.saturating_add(found.stat.size);
            }
            FileKind::Special => tally.skipped += 1,
            FileKind::Directory | FileKind::Symlink => {}
        }
        Ok(())
    })?;
    Ok(tally)
}

/// Names are relative to `root`, which is itself the entry `.`.
pub fn pack(root: &Folder, sink: &mut Sink, meter: Meter<'_>) -> io::Result<()> {
    header(sink, EntryType::Directory, Path::new("."), root.own_stat()?, b"")?;
    walk(root, Path::new(""), 0, &mut |Found { folder, name, path, stat }| match stat.kind {
        FileKind::File => {
            let (file, stat) = folder.file(name)?;
            header(sink, EntryType::Regular, path, stat, b"")?;
            sink.copy(&file, stat.size, meter)?;
            pad(sink, stat.size)
        }
        FileKind::Directory => header(sink, EntryType::Directory, path, stat, b""),
        FileKind::Symlink => {
            let leads_to = readlinkat(folder, name, Vec::new())?;
            header(sink, EntryType::Symlink, path, stat, leads_to.as_bytes())
        }
        FileKind::Special => Ok(()),
    })?;
    sink.write_all([BLOCK; 2].as_flattened())
}

struct Found<'a> {
    folder: &'a Folder,
    name: &'a OsStr,
    /// From the root of the walk.
    path: &'a Path,
    stat: Stat,
}

/// Depth first, each folder before what it holds.
fn walk(
    folder: &Folder,
    path: &Path,
    depth: usize,
    visit: &mut dyn FnMut(Found<'_>) -> io::Result<()>,
) -> io::Result<()> {
    check_depth(depth).map_err(at(path))?;
    for entry in folder.entries().map_err(at(path))? {
        let (name, stat) = entry.map_err(at(path))?;
        let path = &path.join(&name);
        visit(Found { folder, name: &name, path, stat }).map_err(at(path))?;
        if stat.kind == FileKind::Directory {
            walk(&folder.enter(&name).map_err(at(path))?, path, depth + 1, visit)?;
        }
    }
    Ok(())
}

fn header(
    sink: &mut Sink,
    kind: EntryType,
    path: &Path,
    stat: Stat,
    leads_to: &[u8],
) -> io::Result<()> {
    let mut header = blank(kind, if kind.is_file() { stat.size } else { 0 });
    header.set_mode(stat.mode);
    header.set_mtime(stat.mtime);
    let fields = header.as_old_mut();
    fill(sink, &mut fields.name, path.as_os_str().as_bytes(), EntryType::GNULongName)?;
    fill(sink, &mut fields.linkname, leads_to, EntryType::GNULongLink)?;
    header.set_cksum();
    sink.write_all(header.as_bytes())
}

/// A value that is too long for its field goes ahead in an entry of its own, as in GNU tar.
fn fill(sink: &mut Sink, field: &mut [u8], value: &[u8], long: EntryType) -> io::Result<()> {
    let fitting = value.len().min(field.len());
    field[..fitting].copy_from_slice(&value[..fitting]);
    if fitting == value.len() {
        return Ok(());
    }
    let size = value.len() as u64 + 1;
    let mut header = blank(long, size);
    header.set_path("@LongLink")?;
    header.set_cksum();
    sink.write_all(&[header.as_bytes(), value, b"\0"].concat())?;
    pad(sink, size)
}

fn blank(kind: EntryType, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0);
    header.set_uid(0);
    header.set_gid(0);
    header
}

fn pad(sink: &mut Sink, size: u64) -> io::Result<()> {
    sink.write_all(&BLOCK[..(size.next_multiple_of(BLOCK.len() as u64) - size) as usize])
}
