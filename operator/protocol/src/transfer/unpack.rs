//! From a tar archive, which may be hostile, to a folder.

use std::cell::Cell;
use std::ffi::{OsStr, OsString};
use std::io::{self, BufReader, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Component, Path};

use rustix::fs::Mode;
use tar::{Archive, Entry, EntryType};

use super::draft::{self, Draft};
use super::pipe::CHUNK_BYTES;
use super::{Folder, Meter, at, check_depth, refusal};
use crate::files::{Attributes, Tally};

/// The most that may stand between one file's content and the next. The parser holds it in memory.
const MAX_HEADER_BYTES: u64 = 64 << 10;

/// Unpacks into the folder `name` of `parent`, which is created if need be, and nowhere else.
///
/// Each file is replaced whole or not at all. Folders that exist already keep their mode.
pub fn unpack(
    parent: &Folder,
    name: &OsStr,
    source: impl Read,
    meter: Meter<'_>,
) -> io::Result<Tally> {
    let mut cursor = Cursor { root: Level::open(parent, name)?, below: Vec::new() };
    let mut tally = Tally::default();
    let ration = Cell::new(MAX_HEADER_BYTES);
    let mut archive = Archive::new(Rationed { source, ration: &ration });
    for entry in archive.entries()? {
        let mut entry = entry.map_err(without_quotes)?;
        if entry.header().entry_type().is_file() {
            ration.set(entry.size());
        }
        let path = entry.path()?.into_owned();
        place(&mut cursor, &path, &mut entry, &mut tally, meter).map_err(at(&path))?;
        ration.set(MAX_HEADER_BYTES);
    }
    // Padding may follow. Reading on to the end lets the connection serve another request.
    io::copy(&mut archive.into_inner().source.take(MAX_HEADER_BYTES), &mut io::sink())?;
    cursor.go_to(&[])?;
    cursor.root.close()?;
    Ok(tally)
}

fn place(
    cursor: &mut Cursor,
    path: &Path,
    entry: &mut Entry<'_, impl Read>,
    tally: &mut Tally,
    meter: Meter<'_>,
) -> io::Result<()> {
    let header = entry.header();
    // `git archive` begins with one, to name its commit.
    if header.entry_type().is_pax_global_extensions() {
        return Ok(());
    }
    let names = names(path)?;
    let mode = header.mode().map_err(without_quotes)?;
    let mtime = header.mtime().map_err(without_quotes)?;
    let attributes = Attributes { mode: Some(mode), mtime: Some(mtime), size: Some(entry.size()) };
    match (header.entry_type(), names.split_last()) {
        (EntryType::Directory, _) => cursor.go_to(&names)?.attributes = attributes,
        (EntryType::Regular, Some((name, folders))) => {
            let draft = Draft::new(&cursor.go_to(folders)?.folder, name)?;
            let buffer = entry.size().clamp(1, CHUNK_BYTES as u64) as usize;
            let draft = draft.fill(BufReader::with_capacity(buffer, entry), meter)?;
            tally.bytes += draft.commit(attributes)?;
            tally.files += 1;
        }
        (EntryType::Symlink, Some((name, folders))) => {
            let leads_to = entry.link_name_bytes().unwrap_or_default();
            draft::link(&cursor.go_to(folders)?.folder, name, OsStr::from_bytes(&leads_to), mtime)?;
        }
        (_, None) => return Err(refusal("would replace the folder itself")),
        _ => return Err(refusal("is not a file, a folder or a symbolic link")),
    }
    Ok(())
}

fn names(path: &Path) -> io::Result<Vec<&OsStr>> {
    let parts = path.components().filter(|part| *part != Component::CurDir);
    parts
        .map(|part| match part {
            Component::Normal(name) => Ok(name),
            _ => Err(refusal("leads out of the folder")),
        })
        .collect()
}

/// The parser's own errors repeat what it read, which could take over a terminal.
fn without_quotes(error: io::Error) -> io::Error {
    match error.kind() {
        ErrorKind::Other | ErrorKind::InvalidData => refusal("this is not a valid tar archive"),
        _ => error,
    }
}

/// The open folders from the root to the latest entry. Archives list neighbours together, so most
/// entries need no look-up.
struct Cursor {
    root: Level,
    below: Vec<Level>,
}

impl Cursor {
    fn go_to(&mut self, names: &[&OsStr]) -> io::Result<&mut Level> {
        check_depth(names.len())?;
        let shared =
            self.below.iter().zip(names).take_while(|(at, name)| at.name == **name).count();
        self.below.drain(shared..).try_for_each(Level::close)?;
        for name in &names[shared..] {
            let level = Level::open(&self.current().folder, name).map_err(at(Path::new(name)))?;
            self.below.push(level);
        }
        Ok(self.current())
    }

    fn current(&mut self) -> &mut Level {
        self.below.last_mut().unwrap_or(&mut self.root)
    }
}

struct Level {
    name: OsString,
    folder: Folder,
    is_new: bool,
    /// Given on leaving: writing into a folder changes its time, and its mode may forbid that.
    attributes: Attributes,
}

impl Level {
    fn open(parent: &Folder, name: &OsStr) -> io::Result<Self> {
        let (folder, is_new) = parent.enter_or_create(name, Mode::from_raw_mode(0o755))?;
        Ok(Self { name: name.to_owned(), folder, is_new, attributes: Attributes::default() })
    }

    fn close(self) -> io::Result<()> {
        if self.is_new { self.folder.stamp(self.attributes) } else { Ok(()) }
    }
}

/// Mends two habits of the parser: it reads a header of any size, and takes an archive that stops
/// between two entries for a whole one.
struct Rationed<'a, R> {
    source: R,
    ration: &'a Cell<u64>,
}

impl<R: Read> Read for Rationed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.source.read(buffer)? {
            0 if buffer.is_empty() => Ok(0),
            0 => Err(refusal("the archive ends too soon")),
            count => {
                let left = self.ration.get().checked_sub(count as u64);
                self.ration
                    .set(left.ok_or_else(|| refusal("the archive has an oversized header"))?);
                Ok(count)
            }
        }
    }
}
