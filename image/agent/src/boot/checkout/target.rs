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

impl Target {
    pub fn resolve(git: &Git, wanted: &Checkout) -> Result<Self> {
        let list = |patterns: &[&str]| {
            git.run("ls-remote", &[&["--symref", "--", &wanted.url], patterns].concat())
        };
        let Some(name) = wanted.reference.as_deref().filter(|name| !["", "HEAD"].contains(name))
        else {
            let listing = list(&["HEAD"])?;
            let head =
                listing.lines().find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"));
            return head.map(Self::named).context("the repository has no default branch");
        };
        let candidates = [&format!("refs/heads/{name}"), &format!("refs/tags/{name}"), name];
        let listing = list(&candidates)?;
        if name.len() == 40 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Ok(Self::Commit(name.to_owned()));
        }
        // Patterns also match the ends of longer names.
        let listed =
            |full: &&str| listing.lines().any(|line| line.split('\t').nth(1) == Some(full));
        let found = candidates.into_iter().find(listed).map(Self::named);
        found.with_context(|| format!("the repository has no branch or tag {name:?}"))
    }

    fn named(full: &str) -> Self {
        match full.strip_prefix("refs/heads/") {
            Some(branch) => Self::Branch(branch.to_owned()),
            None => Self::Ref(full.to_owned()),
        }
    }
}
