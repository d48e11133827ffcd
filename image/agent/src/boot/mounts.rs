//! Which mounts can carry a file into a snapshot.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};
use sandyard_protocol::launch::WORKSPACE_DIR;

/// Any other type counts as a disk: searching too much is the safe mistake.
const NOT_DISKS: &str = "autofs binfmt_misc bpf cgroup cgroup2 devpts devtmpfs hugetlbfs mqueue \
                         nsfs proc ramfs rpc_pipefs sysfs tmpfs";

const KERNEL_FOLDERS: [&str; 3] = ["/dev", "/proc", "/sys"];

/// For each mount point, whether it is a writable disk.
pub type Mounts = BTreeMap<PathBuf, bool>;

pub fn read() -> Result<Mounts> {
    let table = fs::read("/proc/self/mounts").context("cannot list the mounts")?;
    Ok(classify(&String::from_utf8_lossy(&table)))
}

fn classify(table: &str) -> Mounts {
    // The table omits the root of a chroot. Elsewhere, a later mount covers an earlier one.
    let mut mounts = BTreeMap::from([("/".into(), true)]);
    for line in table.lines() {
        let [_, point, kind, options, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
            continue;
        };
        // These two are what a snapshot is of, whatever holds them.
        let disk = ["/", WORKSPACE_DIR].contains(&point)
            || !NOT_DISKS.split(' ').any(|other| other == kind);
        let writable = options.split(',').all(|option| option != "ro");
        mounts.insert(unescape(point), disk && writable);
    }
    mounts.retain(|point: &PathBuf, _| !KERNEL_FOLDERS.iter().any(|top| point.starts_with(top)));
    mounts.extend(KERNEL_FOLDERS.map(|folder| (folder.into(), false)));
    mounts
}

fn unescape(point: &str) -> PathBuf {
    let escapes = [(r"\040", " "), (r"\011", "\t"), (r"\012", "\n"), (r"\134", r"\")];
    escapes.iter().fold(point.to_owned(), |text, (code, plain)| text.replace(code, plain)).into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_writable_disks_are_searched() {
        let table = r"rootfs / tmpfs rw 0 0
/dev/vda /usr ext4 ro,relatime 0 0
/dev/vdb /usr/my\040data xfs rw,errors=remount-ro 0 0
/dev/vdb /dev/termination-log xfs rw 0 0
/dev/vdb /run xfs rw 0 0
tmpfs /run tmpfs rw 0 0
";
        let searched: Vec<_> =
            classify(table).into_iter().filter_map(|(point, disk)| disk.then_some(point)).collect();
        assert_eq!(searched, ["/", "/usr/my data"].map(PathBuf::from));
    }
}
