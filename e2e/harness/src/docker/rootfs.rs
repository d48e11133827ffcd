//! A root filesystem assembled from this host's programs and their libraries.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, File};
use std::io::{Read, empty};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use tar::{EntryType, Header};

/// Those that the host lacks are left out.
const PROGRAMS: &str = "sh bash env cat chmod chown cp cut date dd df dirname basename du echo \
    false find grep head id kill ln ls mkdir mktemp mv nohup printenv printf pwd readlink rm rmdir \
    sed seq setsid sha256sum sleep sort stat tail tee test touch tr true uname wc xargs perl git \
    rsync stty";

/// What git runs from its exec path to clone, fetch and push.
const GIT_HELPERS: &str = "git git-remote-http git-remote-https git-upload-pack git-receive-pack \
    git-submodule git-sh-setup git-sh-i18n";

const ROOT: u64 = 0;
const USER: u64 = 1000;

#[derive(Clone, Copy, Debug, Default)]
pub struct ImageOptions<'a> {
    /// The name of an unprivileged user, with id 1000, to run as in place of root.
    pub user: Option<&'a str>,
    /// Folders to copy in for the image's user, as the path in the guest and that on the host.
    pub extra: &'a [(&'a str, &'a Path)],
}

/// As a tar archive.
pub fn root_filesystem(options: ImageOptions) -> Result<Vec<u8>> {
    let mut root = Archive::new();
    root.folder("/tmp", 0o1777, ROOT)?;
    root.folder("/var/tmp", 0o1777, ROOT)?;
    root.folder("/root", 0o700, ROOT)?;
    root.folder("/usr/share/git-core/templates", 0o755, ROOT)?;
    root.link(EntryType::Symlink, Path::new("/bin"), Path::new("usr/bin"))?;
    add_programs(&mut root)?;

    let (mut passwd, mut group) =
        ("root:x:0:0::/root:/bin/sh\n".to_owned(), "root:x:0:\n".to_owned());
    if let Some(user) = options.user {
        passwd += &format!("{user}:x:{USER}:{USER}::/home/{user}:/bin/sh\n");
        group += &format!("{user}:x:{USER}:\n");
        root.folder(format!("/home/{user}"), 0o755, USER)?;
    }
    root.text("/etc/passwd", &passwd)?;
    root.text("/etc/group", &group)?;

    let owner = options.user.map_or(ROOT, |_| USER);
    for (guest, host) in options.extra {
        root.tree(Path::new(guest), host, owner)
            .with_context(|| format!("cannot copy {}", host.display()))?;
    }
    Ok(root.tar.into_inner()?)
}

fn add_programs(root: &mut Archive) -> Result<()> {
    let exec_path = PathBuf::from(output(Command::new("git").arg("--exec-path"))?.trim_end());
    let helpers = GIT_HELPERS.split(' ').map(|name| (exec_path.join(name), exec_path.join(name)));
    let programs = PROGRAMS.split(' ').filter_map(|name| {
        let mut on_host = ["/usr/bin", "/bin"].into_iter().map(|dir| Path::new(dir).join(name));
        Some((Path::new("/usr/bin").join(name), on_host.find(|path| path.is_file())?))
    });
    let files: Vec<_> = programs.chain(helpers.filter(|(_, host)| host.is_file())).collect();

    // Its indented lines name libraries. It also complains of the scripts, which does no harm.
    let needs = output(Command::new("ldd").args(files.iter().map(|(_, host)| host)))?;
    let libraries: BTreeSet<_> = needs
        .lines()
        .filter(|line| line.starts_with('\t'))
        .filter_map(|line| line.split_whitespace().find(|word| word.starts_with('/')))
        .map(PathBuf::from)
        .collect();

    let mut added = HashMap::<PathBuf, PathBuf>::new();
    for (guest, host) in files.into_iter().chain(libraries.into_iter().map(|it| (it.clone(), it))) {
        let host = host.canonicalize()?;
        if let Some(first) = added.get(&host) {
            root.link(EntryType::Link, &guest, first.strip_prefix("/")?)?;
        } else {
            root.file(&guest, &host, ROOT)?;
            added.insert(host, guest);
        }
    }
    Ok(())
}

fn output(command: &mut Command) -> Result<String> {
    let output =
        command.output().with_context(|| format!("cannot run {:?}", command.get_program()));
    Ok(String::from_utf8(output?.stdout)?)
}

/// Takes absolute guest paths, and adds the folders that lead to them.
struct Archive {
    tar: tar::Builder<Vec<u8>>,
    folders: HashSet<PathBuf>,
}

impl Archive {
    fn new() -> Self {
        Self { tar: tar::Builder::new(Vec::new()), folders: HashSet::from(["/".into()]) }
    }

    fn folder(&mut self, path: impl AsRef<Path>, mode: u32, owner: u64) -> Result<()> {
        self.folders.insert(path.as_ref().to_owned());
        self.append(header(EntryType::Directory, mode, owner, 0), path.as_ref(), empty())
    }

    fn text(&mut self, path: &str, text: &str) -> Result<()> {
        let header = header(EntryType::Regular, 0o644, ROOT, text.len() as u64);
        self.append(header, Path::new(path), text.as_bytes())
    }

    fn file(&mut self, path: &Path, host: &Path, owner: u64) -> Result<()> {
        let file = File::open(host)?;
        let metadata = file.metadata()?;
        let mode = metadata.permissions().mode() & 0o777;
        self.append(header(EntryType::Regular, mode, owner, metadata.len()), path, file)
    }

    fn link(&mut self, kind: EntryType, path: &Path, target: &Path) -> Result<()> {
        let name = self.make_way(path)?;
        Ok(self.tar.append_link(&mut header(kind, 0o755, ROOT, 0), name, target)?)
    }

    fn tree(&mut self, path: &Path, host: &Path, owner: u64) -> Result<()> {
        self.folder(path, 0o755, owner)?;
        for entry in fs::read_dir(host)? {
            let entry = entry?;
            let (path, host) = (path.join(entry.file_name()), entry.path());
            match entry.file_type()? {
                kind if kind.is_dir() => self.tree(&path, &host, owner)?,
                kind if kind.is_symlink() => {
                    self.link(EntryType::Symlink, &path, &host.read_link()?)?;
                }
                _ => self.file(&path, &host, owner)?,
            }
        }
        Ok(())
    }

    fn append(&mut self, mut header: Header, path: &Path, content: impl Read) -> Result<()> {
        let name = self.make_way(path)?;
        Ok(self.tar.append_data(&mut header, name, content)?)
    }

    /// Gives the entry's name in the archive, once its folder is there.
    fn make_way<'a>(&mut self, path: &'a Path) -> Result<&'a Path> {
        let name = path.strip_prefix("/").context("a path in the guest must be absolute")?;
        if let Some(parent) = path.parent().filter(|parent| !self.folders.contains(*parent)) {
            self.folder(parent, 0o755, ROOT)?;
        }
        Ok(name)
    }
}

fn header(kind: EntryType, mode: u32, owner: u64, size: u64) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_uid(owner);
    header.set_gid(owner);
    header.set_size(size);
    header
}
