//! Moving files and folders between a disk and a stream, for the agent and its client alike.
//!
//! Neither trusts the other, nor whatever else runs on its own machine. So below the [`Folder`] that
//! a caller opens, everything is reached one name at a time from an open descriptor, and no link is
//! followed. There is no moment between a check and a use in which a swap could lead elsewhere.

mod draft;
mod folder;
mod pack;
mod pipe;
mod unpack;

use std::io;
use std::path::Path;

pub use self::draft::Draft;
pub use self::folder::Folder;
pub use self::pack::{pack, survey};
pub use self::pipe::{Sink, consume, produce};
pub use self::unpack::unpack;

/// Each level of folders holds a descriptor open.
const MAX_DEPTH: usize = 256;

/// Is told the size of each piece of a file's content as it passes.
pub type Meter<'a> = &'a mut dyn FnMut(u64);

/// Says where an error happened. The path is quoted, since the other side may have chosen it.
pub fn at(path: &Path) -> impl Fn(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{path:?}: {error}"))
}

fn refusal(reason: impl Into<String>) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidInput, reason.into())
}

fn check_depth(depth: usize) -> io::Result<()> {
    if depth > MAX_DEPTH {
        return Err(refusal(format!("lies more than {MAX_DEPTH} folders deep")));
    }
    Ok(())
}
