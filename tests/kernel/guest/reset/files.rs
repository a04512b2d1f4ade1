//! Undoes mounts and changes to files.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use nix::mount::{MntFlags, MsFlags, mount, umount2};

use super::entries;

/// Any change below these is undone, by dropping the upper layer of an overlay.
const OVERLAID: [&str; 3] = ["/etc", "/opt", "/usr"];

/// New entries in these are removed. They stay on real file systems, as they are on a host.
const SWEPT: [&str; 9] = [
    "/dev/shm",
    "/home/tester",
    "/root",
    "/run",
    "/run/lock",
    "/tmp",
    "/var/lib",
    "/var/log",
    "/var/tmp",
];

pub struct Files {
    mounts: Vec<PathBuf>,
    entries: BTreeSet<PathBuf>,
}

impl Files {
    pub fn record() -> Self {
        OVERLAID.into_iter().for_each(mount_overlay);
        Self { mounts: mount_points(), entries: SWEPT.iter().flat_map(entries).collect() }
    }

    pub fn restore(&self) {
        self.unmount_new();
        for folder in OVERLAID {
            if !entries(layers(folder).join("upper")).is_empty() {
                umount2(folder, MntFlags::MNT_DETACH).unwrap();
                fs::remove_dir_all(layers(folder)).unwrap();
                mount_overlay(folder);
            }
        }
        for path in SWEPT.iter().flat_map(entries) {
            if !self.entries.contains(&path) {
                fs::remove_file(&path)
                    .or_else(|_| fs::remove_dir_all(&path))
                    .unwrap_or_else(|error| panic!("cannot remove {}: {error}", path.display()));
            }
        }
    }

    /// This also ends the network namespaces that `ip netns` keeps as mounts.
    fn unmount_new(&self) {
        let mut new = mount_points();
        for known in &self.mounts {
            if let Some(index) = new.iter().position(|path| path == known) {
                new.remove(index);
            }
        }
        for path in new.iter().rev() {
            umount2(path, MntFlags::MNT_DETACH)
                .unwrap_or_else(|error| panic!("cannot unmount {}: {error}", path.display()));
        }
    }
}

fn mount_points() -> Vec<PathBuf> {
    let table = fs::read_to_string("/proc/mounts").unwrap();
    let paths = table.lines().filter_map(|line| line.split(' ').nth(1));
    paths.map(|path| path.replace("\\040", " ").into()).collect()
}

fn layers(folder: &str) -> PathBuf {
    PathBuf::from(format!("/guest/overlays{folder}"))
}

fn mount_overlay(folder: &str) {
    // The overlay would hide a repository that is shared at, say, /opt/rdmactl.
    let hidden: Vec<(File, PathBuf)> = mount_points()
        .into_iter()
        .filter(|path| path.starts_with(folder))
        .map(|path| (File::open(&path).unwrap(), path))
        .collect();
    let [upper, work] = ["upper", "work"].map(|name| layers(folder).join(name));
    fs::create_dir_all(&upper).unwrap();
    fs::create_dir_all(&work).unwrap();
    let options =
        format!("lowerdir={folder},upperdir={},workdir={}", upper.display(), work.display());
    let kind = Some("overlay");
    mount(kind, folder, kind, MsFlags::empty(), Some(&*options)).unwrap();
    for (file, path) in hidden {
        let source = format!("/proc/self/fd/{}", file.as_raw_fd());
        let none = None::<&Path>;
        mount(Some(&*source), &path, none, MsFlags::MS_BIND, none).unwrap();
    }
}
