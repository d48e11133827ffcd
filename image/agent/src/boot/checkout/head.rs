//! Which commit is checked out. Git is not asked, because a promoted disk's programs are not run.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use super::git_dir;

/// Far more than the packed refs of any repository.
const MAX_FILE_BYTES: u64 = 256 << 20;

pub fn commit() -> Option<String> {
    let head = lines("HEAD")?.next()?;
    let id = match head.strip_prefix("ref: ") {
        Some(name) => loose(name).or_else(|| packed(name))?,
        None => head,
    };
    let is_id = [40, 64].contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_id.then_some(id)
}

fn loose(name: &str) -> Option<String> {
    lines(name.starts_with("refs/").then_some(name).filter(|name| !name.contains(".."))?)?.next()
}

fn packed(name: &str) -> Option<String> {
    lines("packed-refs")?
        .find_map(|line| Some(line.strip_suffix(name)?.strip_suffix(' ')?.to_owned()))
}

fn lines(name: &str) -> Option<impl Iterator<Item = String> + use<>> {
    // Opening a pipe would never return.
    let path = Some(git_dir().join(name)).filter(|path| path.is_file())?;
    let file = File::open(path).ok()?.take(MAX_FILE_BYTES);
    Some(BufReader::new(file).lines().map_while(Result::ok))
}
