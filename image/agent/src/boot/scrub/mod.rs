//! Takes off a disk what its forks must not have. It runs no program, and touches nothing until it
//! knows that all it is to remove is on the golden's own disk.

mod eraser;
mod git_config;
mod home;
mod identity;

use std::path::{Component, Path, PathBuf};
use std::{fs, io};

use anyhow::{Context, Result, bail, ensure};

pub use self::eraser::Eraser;
use crate::variables::Variables;

/// What is to go from a builder's disk.
pub fn of_build(scrub: &[String], variables: &Variables) -> Result<Eraser> {
    listed(scrub, &[variables.home()])
}

/// What is to go from the copy of a workspace's disk.
pub fn of_copy(scrub: &[String], keep: &[String], variables: &Variables) -> Result<Eraser> {
    let homes = home::all(variables)?;
    let mut eraser = listed(scrub, &homes)?;
    for home in &homes {
        home::private_files(home, keep)?.iter().try_for_each(|it| eraser.remove_if_on_disk(it))?;
    }
    identity::add_to(&mut eraser)?;
    Ok(eraser)
}

fn listed(scrub: &[String], homes: &[PathBuf]) -> Result<Eraser> {
    let mut eraser = Eraser::new()?;
    for text in scrub {
        let climbs = Path::new(text).components().any(|part| part == Component::ParentDir);
        ensure!(!climbs, "{text} has a part that is `..`");
        match text.strip_prefix("~/").map(|rest| rest.trim_start_matches('/')) {
            Some(rest) => homes.iter().try_for_each(|home| eraser.remove(&home.join(rest)))?,
            None if text.starts_with('/') => eraser.remove(text.as_ref())?,
            None => bail!("{text} starts with neither / nor ~/"),
        }
    }
    Ok(eraser)
}

/// In order. A folder that does not exist has none.
fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let list = || fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<_>>();
    let listed =
        unless_missing(list()).with_context(|| format!("cannot list {}", folder.display()));
    let mut entries: Vec<_> = listed?.unwrap_or_default();
    entries.sort();
    Ok(entries)
}

/// A path that leads through a file is missing too.
fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotADirectory => Ok(None),
        result => crate::state::unless_absent(result),
    }
}

fn is_real_folder(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir())
}
