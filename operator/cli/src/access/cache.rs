//! Grants on disk, so that a run of commands asks the cluster once. Any failure here is a miss.

use std::fs::{self, DirBuilder};
use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::{env, io};

use sandyard_api::access::DEFAULT_TTL;
use serde_json::json;
use sha2::{Digest, Sha256};
use tempfile::NamedTempFile;

use super::{Ask, Pass};
use crate::cluster::Cluster;

/// The place for one user's grant to one Workspace, with one set of scopes.
pub struct Slot {
    folder: Option<PathBuf>,
    name: String,
}

impl Slot {
    pub fn new(cluster: &Cluster, ask: &Ask) -> Self {
        let (server, user) = (cluster.config.cluster_url.to_string(), &cluster.config.auth_info);
        let mut key = json!([server, user, cluster.namespace, ask.workspace, ask.scopes]);
        key.sort_all_objects();
        Self { folder: folder(), name: hex::encode(Sha256::digest(key.to_string())) }
    }

    pub fn load(&self) -> Option<Pass> {
        serde_json::from_slice(&fs::read(self.folder.as_ref()?.join(&self.name)).ok()?).ok()
    }

    pub fn store(&self, pass: &Pass) {
        if let Some(folder) = &self.folder {
            write(folder, &self.name, pass).and_then(|()| sweep(folder)).ok();
        }
    }
}

fn folder() -> Option<PathBuf> {
    let set = |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let cache = set("KUBECACHEDIR").or_else(|| set("XDG_CACHE_HOME"));
    Some(cache.or_else(|| Some(env::home_dir()?.join(".cache")))?.join("sandyard/grants"))
}

fn write(folder: &Path, name: &str, pass: &Pass) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // It is created with mode 0600.
    let mut file = NamedTempFile::new_in(folder)?;
    file.write_all(&serde_json::to_vec(pass)?)?;
    file.persist(folder.join(name))?;
    Ok(())
}

fn sweep(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        if entry.metadata()?.modified()?.elapsed().is_ok_and(|age| age > DEFAULT_TTL) {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
