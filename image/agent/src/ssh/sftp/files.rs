//! SFTP's requests, carried out on the file system.

use std::collections::HashMap;
use std::convert::Infallible;
use std::fs::{self, DirBuilder, File, OpenOptions, ReadDir};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt, symlink};
use std::path::PathBuf;

use russh_sftp::protocol::{
    self, Attrs, Data, FileAttributes, Handle, Name, OpenFlags, SftpHandle, SftpString, Status,
    StatusCode,
};
use russh_sftp::server::{Handler, StatusReply};
use tokio::sync::oneshot;

use super::attributes;

const MAX_HANDLES: usize = 256;
/// With its header, this fits the largest packet that OpenSSH takes.
const MAX_READ_BYTES: u32 = 255 << 10;
const NAMES_PER_ANSWER: usize = 100;

pub struct Files {
    home: PathBuf,
    handles: HashMap<SftpHandle, Open>,
    opened: u64,
    _alive: oneshot::Sender<Infallible>,
}

enum Open {
    File(File),
    Folder(ReadDir),
}

pub struct Failure(StatusReply);

type Result<T> = std::result::Result<T, Failure>;

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        let code = match error.kind() {
            ErrorKind::NotFound => StatusCode::NoSuchFile,
            ErrorKind::PermissionDenied => StatusCode::PermissionDenied,
            _ => StatusCode::Failure,
        };
        Self(code.with_message(error.to_string()))
    }
}

impl From<Failure> for StatusReply {
    fn from(failure: Failure) -> Self {
        failure.0
    }
}

impl Files {
    pub fn new(home: PathBuf, alive: oneshot::Sender<Infallible>) -> Self {
        Self { home, handles: HashMap::new(), opened: 0, _alive: alive }
    }

    fn path(&self, path: &SftpString) -> PathBuf {
        self.home.join(path)
    }

    fn keep(&mut self, id: u32, open: impl FnOnce() -> io::Result<Open>) -> Result<Handle> {
        if self.handles.len() >= MAX_HANDLES {
            return Err(io::Error::other("too many open files").into());
        }
        self.opened += 1;
        let handle = SftpHandle::from(SftpString::from(self.opened.to_string()));
        self.handles.insert(handle.clone(), open()?);
        Ok(Handle { id, handle })
    }

    fn file(&self, handle: &SftpHandle) -> io::Result<&File> {
        match self.handles.get(handle) {
            Some(Open::File(file)) => Ok(file),
            _ => Err(bad_handle()),
        }
    }
}

impl Handler for Files {
    type Error = Failure;

    fn unimplemented(&self) -> Failure {
        Failure(StatusCode::OpUnsupported.into())
    }

    async fn open(
        &mut self,
        id: u32,
        path: SftpString,
        flags: OpenFlags,
        attrs: FileAttributes,
    ) -> Result<Handle> {
        let (path, mode) = (self.path(&path), attributes::mode(&attrs).unwrap_or(0o666));
        self.keep(id, || OpenOptions::from(flags).mode(mode).open(path).map(Open::File))
    }

    async fn close(&mut self, id: u32, handle: SftpHandle) -> Result<Status> {
        done(id, self.handles.remove(&handle).map(drop).ok_or_else(bad_handle))
    }

    async fn read(&mut self, id: u32, handle: SftpHandle, offset: u64, len: u32) -> Result<Data> {
        let mut data = vec![0; len.min(MAX_READ_BYTES) as usize];
        let count = self.file(&handle)?.read_at(&mut data, offset)?;
        data.truncate(count);
        if count == 0 { Err(Failure(StatusCode::Eof.into())) } else { Ok(Data { id, data }) }
    }

    async fn write(
        &mut self,
        id: u32,
        handle: SftpHandle,
        offset: u64,
        data: Vec<u8>,
    ) -> Result<Status> {
        done(id, self.file(&handle)?.write_all_at(&data, offset))
    }

    async fn stat(&mut self, id: u32, path: SftpString) -> Result<Attrs> {
        Ok(Attrs { id, attrs: (&fs::metadata(self.path(&path))?).into() })
    }

    async fn lstat(&mut self, id: u32, path: SftpString) -> Result<Attrs> {
        Ok(Attrs { id, attrs: (&fs::symlink_metadata(self.path(&path))?).into() })
    }

    async fn fstat(&mut self, id: u32, handle: SftpHandle) -> Result<Attrs> {
        Ok(Attrs { id, attrs: (&self.file(&handle)?.metadata()?).into() })
    }

    async fn setstat(
        &mut self,
        id: u32,
        path: SftpString,
        attrs: FileAttributes,
    ) -> Result<Status> {
        done(id, attributes::apply(&self.path(&path), &attrs))
    }

    async fn fsetstat(
        &mut self,
        id: u32,
        handle: SftpHandle,
        attrs: FileAttributes,
    ) -> Result<Status> {
        done(id, attributes::apply_to_open(self.file(&handle)?, &attrs))
    }

    async fn opendir(&mut self, id: u32, path: SftpString) -> Result<Handle> {
        let path = self.path(&path);
        self.keep(id, || fs::read_dir(path).map(Open::Folder))
    }

    async fn readdir(&mut self, id: u32, handle: SftpHandle) -> Result<Name> {
        let Some(Open::Folder(entries)) = self.handles.get_mut(&handle) else {
            return Err(bad_handle().into());
        };
        let mut files = Vec::new();
        for entry in entries {
            let entry = entry?;
            // It may have been removed since the folder was read.
            if let Some(metadata) = crate::state::unless_absent(entry.metadata())? {
                files.push(protocol::File::new(entry.file_name(), (&metadata).into()));
            }
            if files.len() == NAMES_PER_ANSWER {
                break;
            }
        }
        if files.is_empty() { Err(Failure(StatusCode::Eof.into())) } else { Ok(Name { id, files }) }
    }

    async fn remove(&mut self, id: u32, path: SftpString) -> Result<Status> {
        done(id, fs::remove_file(self.path(&path)))
    }

    async fn mkdir(&mut self, id: u32, path: SftpString, attrs: FileAttributes) -> Result<Status> {
        let mode = attributes::mode(&attrs).unwrap_or(0o777);
        done(id, DirBuilder::new().mode(mode).create(self.path(&path)))
    }

    async fn rmdir(&mut self, id: u32, path: SftpString) -> Result<Status> {
        done(id, fs::remove_dir(self.path(&path)))
    }

    /// As with OpenSSH, the last component need not exist. `scp -r` asks before it creates.
    async fn realpath(&mut self, id: u32, path: SftpString) -> Result<Name> {
        let path = self.path(&path);
        let real =
            path.canonicalize().or_else(|error| match (path.parent(), path.file_name()) {
                (Some(parent), Some(name)) => Ok(parent.canonicalize()?.join(name)),
                _ => Err(error),
            })?;
        Ok(Name { id, files: vec![protocol::File::dummy(real)] })
    }

    async fn rename(&mut self, id: u32, from: SftpString, to: SftpString) -> Result<Status> {
        done(id, fs::rename(self.path(&from), self.path(&to)))
    }

    async fn readlink(&mut self, id: u32, path: SftpString) -> Result<Name> {
        Ok(Name { id, files: vec![protocol::File::dummy(fs::read_link(self.path(&path))?)] })
    }

    /// In OpenSSH's order, which is the reverse of the draft's and the one that clients follow.
    async fn symlink(&mut self, id: u32, target: SftpString, link: SftpString) -> Result<Status> {
        done(id, symlink(&target, self.path(&link)))
    }
}

fn done(id: u32, outcome: io::Result<()>) -> Result<Status> {
    outcome?;
    let (error_message, language_tag) = Default::default();
    Ok(Status { id, status_code: StatusCode::Ok, error_message, language_tag })
}

fn bad_handle() -> io::Error {
    io::Error::other("no such handle")
}
