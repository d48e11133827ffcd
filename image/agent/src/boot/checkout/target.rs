//! What a `ref` means at the remote.

use anyhow::{Context, Result};
use sandyard_protocol::boot::Checkout;

use super::git::Git;

pub enum Target {
    /// By its short name.
    Branch(String),
    /// A tag or any other ref, by its full name.
    Ref(String),
    Commit(String),
}

pub struct Resolved {
    pub target: Target,
    pub default_branch: Option<String>,
}

pub fn resolve(git: &Git, wanted: &Checkout) -> Result<Resolved> {
    let name = wanted.reference.as_deref().filter(|name| !["", "HEAD"].contains(name));
    let mut args = vec!["--symref", "--", &wanted.url, "HEAD"];
    // A pattern matches the end of a name, so this finds both the branch and the tag.
    args.extend(name);
    let listing = git.run("ls-remote", &args)?;

    let default_branch = listing
        .lines()
        .find_map(|line| line.strip_prefix("ref: refs/heads/")?.strip_suffix("\tHEAD"))
        .map(str::to_owned);
    let target = match name {
        Some(name) => find(name, &listing)
            .with_context(|| format!("the repository has no branch or tag {name:?}"))?,
        None => {
            Target::Branch(default_branch.clone().context("the repository has no default branch")?)
        }
    };
    Ok(Resolved { target, default_branch })
}

fn find(name: &str, listing: &str) -> Option<Target> {
    if name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Some(Target::Commit(name.to_owned()));
    }
    let full = ["refs/heads/", "refs/tags/", ""]
        .map(|prefix| format!("{prefix}{name}"))
        .into_iter()
        .find(|full| listing.lines().any(|line| line.split('\t').nth(1) == Some(full)))?;
    Some(match full.strip_prefix("refs/heads/") {
        Some(branch) => Target::Branch(branch.to_owned()),
        None => Target::Ref(full),
    })
}
