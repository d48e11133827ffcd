//! Home folders. Any hidden file there may be a login, so only those known to be harmless stay.

use std::collections::BTreeSet;
use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Result;
use sandyard_protocol::launch::WORKSPACE_DIR;

use super::{entries, is_real_folder};
use crate::state;
use crate::variables::{Account, Variables};

/// The ids that `useradd` gives to people.
const PEOPLE: Range<u32> = 1000..60000;

const SHELL_SET_UP: &str = ".bashrc .bash_profile .bash_aliases .bash_logout .profile .inputrc \
    .zshrc .zshenv .zprofile .oh-my-zsh .config/fish/config.fish .config/fish/conf.d .tmux.conf .vimrc";

/// Where a tool keeps its token beside its programs, as Cargo does, only the programs are named.
const TOOLCHAINS: &str = ".asdf .bun .cargo/bin .cargo/env .cargo/.crates.toml .cargo/.crates2.json \
    .deno .fnm .gem/ruby .ghcup .local/bin .local/lib .local/share/fnm .local/share/mise \
    .local/share/pipx .local/share/pnpm .local/share/uv/python .local/share/uv/tools .nvm .opam \
    .pyenv .rbenv .rustup .rvm .sdkman .tool-versions .config/mise/config.toml .volta";

const CACHES: &str = ".cache/Cypress .cache/ccache .cache/deno .cache/go-build .cache/ms-playwright \
    .cache/node .cache/node-gyp .cache/pip .cache/pnpm .cache/pre-commit .cache/puppeteer \
    .cache/pypoetry .cache/sccache .cache/uv .cache/yarn .cargo/git .cargo/registry .gradle/caches \
    .gradle/jdks .gradle/wrapper .m2/repository .m2/wrapper .npm/_cacache .npm/_npx \
    .nuget/packages .pnpm-store .yarn/berry/cache";

/// Those of root, of people and of the agent's usual user, and whatever `HOME` says.
pub fn all(variables: &Variables) -> Result<Vec<PathBuf>> {
    let owner = state::owner()?;
    let is_used =
        |account: &Account| [0, owner].contains(&account.uid) || PEOPLE.contains(&account.uid);
    let of_accounts = Account::all().into_iter().filter(is_used).map(|account| account.home.into());
    let named = [variables, &Variables::new(&[])?].map(|it| it.get("HOME").map(PathBuf::from));
    let homes = named.into_iter().flatten().chain(of_accounts).filter(|home| home.is_absolute());
    let real: BTreeSet<_> = homes.filter_map(|home| fs::canonicalize(home).ok()).collect();
    Ok(Vec::from_iter(real))
}

pub fn private_files(home: &Path, keep: &[String]) -> Result<Vec<PathBuf>> {
    let built_in = [SHELL_SET_UP, TOOLCHAINS, CACHES].into_iter().flat_map(str::split_whitespace);
    let asked = keep.iter().filter_map(|path| path.strip_prefix("~/"));
    let repository = Path::new(WORKSPACE_DIR).join(".git");
    let kept: Vec<_> =
        built_in.chain(asked).map(|path| home.join(path)).chain([repository]).collect();

    let mut pending = entries(home)?;
    pending
        .retain(|path| path.file_name().is_some_and(|it| it.as_encoded_bytes().starts_with(b".")));
    let mut private = Vec::new();
    while let Some(path) = pending.pop() {
        if kept.contains(&path) {
            continue;
        }
        if is_real_folder(&path) && kept.iter().any(|kept| kept.starts_with(&path)) {
            pending.extend(entries(&path)?);
        } else {
            private.push(path);
        }
    }
    private.sort();
    Ok(private)
}
