//! Copying a file or folder of any size, as `cp -R` does: into the destination if that is a folder,
//! and otherwise to that name. A source written `FOLDER/.` stands for the folder's contents.
//!
//! A link on this side is followed only where the caller names it.

use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use futures::TryStreamExt;
use reqwest::{Body, Method, RequestBuilder, Response};
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::files::with_path;
use super::{Error, UserClient, json, send};
use crate::files::{Attributes, FileKind, Stat, TALLY_HEADER, Tally, routes};
use crate::transfer::{Draft, Folder, Sink, at, consume, pack, produce, survey, unpack};

/// In bytes of content.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Progress {
    pub done: u64,
    pub total: u64,
}

impl UserClient {
    /// `progress` is called often, on another thread. Dropping the future abandons the upload.
    pub async fn upload(
        &self,
        local: &Path,
        remote: &Path,
        progress: impl FnMut(Progress) + Send + 'static,
    ) -> Result<Tally, Error> {
        let (parent, name) = local.canonicalize().and_then(open_parent).map_err(at(local))?;
        let is_folder = local.is_dir();
        let into_folder = self.stat(remote).await?.is_some_and(is_directory);
        let target = destination(local, is_folder, remote, into_folder)?;
        if is_folder {
            let folder = parent.enter(&name).map_err(at(local))?;
            let surveying = spawn_blocking(move || survey(&folder).map(|tally| (folder, tally)));
            let (folder, tally) = surveying.await.map_err(io::Error::from)??;
            let mut meter = meter(tally, progress);
            let request = self.request(Method::PUT, &with_path(routes::ARCHIVE, target));
            let arrived = stream(request, move |sink| pack(&folder, sink, &mut meter)).await?;
            Ok(Tally { skipped: tally.skipped, ..arrived })
        } else {
            let (file, stat) = parent.file(&name).map_err(at(local))?;
            let mut meter = meter(Tally::of_file(stat.size), progress);
            let request = self.request(Method::PUT, &with_path(routes::RAW, target));
            let request = request.query(&Attributes::from(stat));
            stream(request, move |sink| sink.copy(&file, stat.size, &mut meter)).await
        }
    }

    /// `progress` is called often, on another thread. Dropping the future abandons the download.
    pub async fn download(
        &self,
        remote: &Path,
        local: &Path,
        progress: impl FnMut(Progress) + Send + 'static,
    ) -> Result<Tally, Error> {
        let stat = self.stat(remote).await?;
        let is_folder = stat.is_some_and(is_directory);
        let local = &local.canonicalize().unwrap_or_else(|_| local.to_owned());
        let target = destination(remote, is_folder, local, local.is_dir())?;
        let (parent, name) = open_parent(target.clone()).map_err(at(&target))?;

        // What is missing or no file is left for the agent to explain.
        let route = if is_folder { routes::ARCHIVE } else { routes::RAW };
        let response = send(self.request(Method::GET, &with_path(route, remote))).await?;
        let tally = announced(&response).ok_or(Error::Garbled)?;
        let mut meter = meter(tally, progress);
        let arrived = consume(response.bytes_stream(), move |body| {
            if is_folder {
                return unpack(&parent, &name, body, &mut meter);
            }
            let attributes = stat.map(Attributes::from).unwrap_or_default();
            let draft = Draft::new(&parent, &name)?.fill(body, &mut meter)?;
            draft.commit(Attributes { size: Some(tally.bytes), ..attributes }).map(Tally::of_file)
        });
        Ok(Tally { skipped: tally.skipped, ..arrived.await.map_err(at(&target))? })
    }
}

fn is_directory(stat: Stat) -> bool {
    stat.kind == FileKind::Directory
}

/// Only what the caller wrote goes into the result, never a name that the agent sent.
fn destination(from: &Path, is_folder: bool, to: &Path, into_folder: bool) -> io::Result<PathBuf> {
    let ends_with = |path: &Path, end: &str| path.as_os_str().as_bytes().ends_with(end.as_bytes());
    if !is_folder && !into_folder && (ends_with(to, "/") || ends_with(to, "/.")) {
        return Err(at(to)(io::Error::new(ErrorKind::NotADirectory, "no such folder")));
    }
    let contents_only = ends_with(from, "/.") || ends_with(from, "/./");
    let name = from.file_name().filter(|_| into_folder && !contents_only);
    Ok(name.map_or_else(|| to.to_owned(), |name| to.join(name)))
}

fn open_parent(path: PathBuf) -> io::Result<(Folder, OsString)> {
    let path = std::path::absolute(path)?;
    let (parent, name) = path.parent().zip(path.file_name()).unwrap_or((&path, OsStr::new(".")));
    Ok((Folder::open(parent)?, name.to_owned()))
}

fn announced(response: &Response) -> Option<Tally> {
    serde_json::from_slice(response.headers().get(TALLY_HEADER)?.as_bytes()).ok()
}

fn meter(tally: Tally, mut progress: impl FnMut(Progress)) -> impl FnMut(u64) {
    let mut done = 0;
    move |count| {
        done += count;
        progress(Progress { done, total: tally.bytes.max(done) });
    }
}

/// Sends what `work` writes. If that fails, its error is the one reported, not the connection's.
async fn stream(
    request: RequestBuilder,
    work: impl FnOnce(&mut Sink) -> io::Result<()> + Send + 'static,
) -> Result<Tally, Error> {
    let (report, mut reported) = mpsc::unbounded_channel();
    let body = produce(work).map_err(move |error| {
        let kind = error.kind();
        report.send(error).ok();
        io::Error::from(kind)
    });
    let answer = json(request.body(Body::wrap_stream(body))).await;
    answer.map_err(|error| reported.try_recv().map_or(error, Error::Io))
}
