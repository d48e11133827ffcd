//! What the file API does to the disk. All of it blocks.

mod place;

use std::io::{self, Read};

use rustix::fs::Mode;
use sandyard_protocol::files::{Attributes, Entry, FileKind, Listing, MAX_ENTRIES};
use sandyard_protocol::transfer::Draft;

pub use self::place::{Place, WorkspacePath};

pub fn list(path: &WorkspacePath) -> io::Result<Listing> {
    let folder = path.locate()?.enter()?;
    let mut found = folder.entries()?.take(MAX_ENTRIES + 1).collect::<io::Result<Vec<_>>>()?;
    if found.len() > MAX_ENTRIES {
        return Err(io::Error::other(format!("holds more than {MAX_ENTRIES} entries")));
    }
    found.sort_by_cached_key(|(name, stat)| (stat.kind != FileKind::Directory, name.clone()));
    let entries = found.into_iter().map(|(name, stat)| Entry {
        name: name.display().to_string(),
        path: format!("{path}/{}", name.display()),
        kind: stat.kind,
        size: stat.size,
    });
    Ok(Listing { path: path.to_string(), entries: entries.collect() })
}

pub fn read(path: &WorkspacePath, limit: usize) -> io::Result<Vec<u8>> {
    let (file, _) = path.locate()?.file()?;
    let mut content = Vec::new();
    if file.take(limit as u64 + 1).read_to_end(&mut content)? > limit {
        return Err(io::Error::other(format!("is larger than {limit} bytes: download it instead")));
    }
    Ok(content)
}

pub fn write(path: &WorkspacePath, content: &[u8]) -> io::Result<()> {
    let place = path.locate()?;
    let draft = Draft::new(&place.parent, place.name)?.fill(content, &mut drop)?;
    draft.sync()?;
    place.confirm()?;
    draft.commit(Attributes::default()).map(drop)
}

pub fn mkdir(path: &WorkspacePath) -> io::Result<()> {
    let Place { parent, name, .. } =
        path.locate_by(|folder, name| Ok(folder.enter_or_create(name, Mode::RWXU)?.0))?;
    parent.enter_or_create(name, Mode::RWXU).map(drop)
}
