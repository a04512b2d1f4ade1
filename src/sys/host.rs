//! The host as a tree of files: the live one, or a captured copy that nothing may lead out of.

use std::collections::{BTreeMap, VecDeque};
use std::ffi::OsString;
use std::fs::{self, OpenOptions};
use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{DirEntryExt, OpenOptionsExt};
use std::path::{Component, Path, PathBuf};
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};
use std::time::Duration;

use nix::errno::Errno;
use nix::fcntl::OFlag;

use super::netlink::ethtool::Ethtool;
use super::netlink::rdma::{self, Registered};
use super::netlink::{Family, Socket};
use super::worker::Worker;
use crate::model::{DeviceName, Failure, HostIdentity, Seen, While};

/// Paths given to a host are absolute, as the host itself would spell them.
#[derive(Default)]
pub struct Host {
    root: Option<PathBuf>,
    route: Mutex<Option<Socket>>,
    ethtool: Mutex<Option<Ethtool>>,
    /// The index that each RDMA device had when they were last listed.
    rdma_indices: Mutex<BTreeMap<DeviceName, u32>>,
    /// Where configfs is not mounted: a mount that is attached nowhere, and ends with us.
    pub(super) configfs: Mutex<Option<OwnedFd>>,
    /// The process that deletes RDMA devices.
    pub(super) deleter: Mutex<Option<Worker>>,
    pub(super) identity: OnceLock<HostIdentity>,
    /// Whether an operation may go ahead when it finds users that the plan did not see.
    pub allow_disruption: bool,
    /// Nobody attends, so nothing may be written to an adapter's firmware.
    pub spares_firmware: bool,
    /// A wait for a carrier has run out. Links above that one would make each wait as long.
    pub carrier_timed_out: Arc<AtomicBool>,
    /// How long an adapter may take to answer, if not the usual time.
    timeout: Option<Duration>,
}

const ADAPTER_TIMEOUT: Duration = Duration::from_secs(10);
const ATTRIBUTE_LIMIT: u64 = 64 << 10;
const FILE_LIMIT: u64 = 16 << 20;

impl Host {
    pub fn live() -> Self {
        Self::default()
    }

    pub fn with_timeout(timeout: Option<Duration>) -> Self {
        Self { timeout, ..Self::default() }
    }

    /// For a thread that enters another namespace, where our sockets would not serve.
    pub(super) fn without_sockets(&self) -> Self {
        let Self { allow_disruption, spares_firmware, timeout, .. } = *self;
        let carrier_timed_out = self.carrier_timed_out.clone();
        Self { allow_disruption, spares_firmware, carrier_timed_out, timeout, ..Self::default() }
    }

    pub fn require_firmware_writes(&self) -> Result<(), Failure> {
        let refusal = || Failure::new("`watch` never writes firmware").hint("run `rdmactl revert`");
        if self.spares_firmware { Err(refusal()) } else { Ok(()) }
    }

    pub fn captured(root: &Path) -> Result<Self, Failure> {
        let root = root.canonicalize().cannot(format_args!("open {}", root.display()))?;
        let host = Self { root: Some(root.clone()), ..Self::default() };
        if !host.exists("/sys") {
            return Err(Failure::new(format!("{} holds no sys/", root.display()))
                .hint("give the folder that stands for /, not its sys/"));
        }
        Ok(host)
    }

    pub fn is_live(&self) -> bool {
        self.root.is_none()
    }

    pub fn adapter_timeout(&self) -> Duration {
        self.timeout.unwrap_or(ADAPTER_TIMEOUT)
    }

    /// From the caller's environment, which is no part of a captured tree.
    pub fn variable(&self, name: &str) -> Option<String> {
        std::env::var(name).ok().filter(|_| self.is_live())
    }

    /// All of them that are text.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        let all = std::env::vars_os().filter(|_| self.is_live());
        all.filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
    }

    /// Guards all that is not a file: netlink, libraries and commands.
    pub fn require_live(&self) -> Result<(), Failure> {
        if self.is_live() { Ok(()) } else { Err(Failure::new("a captured tree does not hold it")) }
    }

    /// The path to open for one of the host's. In a captured tree, links and `..` are followed
    /// as if its root were `/`.
    pub fn locate(&self, path: impl AsRef<Path>) -> io::Result<PathBuf> {
        match &self.root {
            None => Ok(path.as_ref().to_owned()),
            Some(root) => Ok(root.join(confine(root, path.as_ref())?)),
        }
    }

    /// The host's own spelling of the path, with all links followed.
    pub fn canonical(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        match &self.root {
            None => path.as_ref().canonicalize().ok(),
            Some(root) => Some(Path::new("/").join(confine(root, path.as_ref()).ok()?)),
        }
    }

    pub fn metadata(&self, path: impl AsRef<Path>) -> Seen<fs::Metadata> {
        let path = path.as_ref();
        seen(path, self.locate(path).and_then(fs::metadata))
    }

    pub fn exists(&self, path: impl AsRef<Path>) -> bool {
        self.metadata(path).get().is_some()
    }

    /// A sysfs or procfs value, without the white space around it.
    pub fn attribute(&self, path: impl AsRef<Path>) -> Seen<String> {
        self.bytes(path, ATTRIBUTE_LIMIT)
            .map(|bytes| String::from_utf8_lossy(&bytes).trim().to_owned())
    }

    /// A whole text file, to be parsed and not written back.
    pub fn text(&self, path: impl AsRef<Path>) -> Seen<String> {
        self.bytes(path, FILE_LIMIT).map(|bytes| {
            String::from_utf8(bytes)
                .unwrap_or_else(|error| String::from_utf8_lossy(error.as_bytes()).into_owned())
        })
    }

    /// For reading. A pipe or a device in a file's place is unknown, not a hang.
    pub fn open(&self, path: impl AsRef<Path>) -> Seen<fs::File> {
        seen(path.as_ref(), self.file(path.as_ref()))
    }

    fn file(&self, path: &Path) -> io::Result<fs::File> {
        let located = self.locate(path)?;
        if !self.is_live() && !fs::metadata(&located)?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        OpenOptions::new().read(true).custom_flags(OFlag::O_NONBLOCK.bits()).open(located)
    }

    /// A file of at most `limit` bytes.
    pub fn bytes(&self, path: impl AsRef<Path>, limit: u64) -> Seen<Vec<u8>> {
        let path = path.as_ref();
        let read = || {
            let mut file = self.file(path)?;
            let mut bytes = vec![0; 256];
            let first = file.read(&mut bytes)?;
            bytes.truncate(first);
            // sysfs gives a whole value at once, and these are read by the hundred.
            if first < 256 && path.starts_with("/sys") {
                return Ok(bytes);
            }
            if (first + file.take(limit).read_to_end(&mut bytes)?) as u64 > limit {
                return Err(io::Error::other(format!("it is larger than {limit} bytes")));
            }
            Ok(bytes)
        };
        seen(path, read())
    }

    /// The names in a folder, in byte order.
    pub fn list(&self, path: impl AsRef<Path>) -> Seen<Vec<String>> {
        self.inodes(path).map(|entries| entries.into_iter().map(|(name, _)| name).collect())
    }

    /// Those names, each with its inode number.
    pub fn inodes(&self, path: impl AsRef<Path>) -> Seen<Vec<(String, u64)>> {
        let path = path.as_ref();
        let read = || {
            let mut entries = Vec::new();
            for entry in fs::read_dir(self.locate(path)?)? {
                let entry = entry?;
                entries.push((entry.file_name().to_string_lossy().into_owned(), entry.ino()));
            }
            entries.sort_unstable();
            Ok(entries)
        };
        seen(path, read())
    }

    /// Where a link points, even if nothing is there.
    pub fn link_target(&self, path: impl AsRef<Path>) -> Option<PathBuf> {
        let path = path.as_ref();
        log::debug!("read the link {}", path.display());
        fs::read_link(self.locate(path.parent()?).ok()?.join(path.file_name()?)).ok()
    }

    /// The last part of a link's target, which is how sysfs names a driver or a master.
    pub fn link_name(&self, path: impl AsRef<Path>) -> Option<String> {
        Some(self.link_target(path)?.file_name()?.to_string_lossy().into_owned())
    }

    /// Sets a sysfs, procfs or configfs value, in the single write that they demand.
    pub fn set_attribute(&self, path: impl AsRef<Path>, value: &str) -> Result<(), Failure> {
        self.set_attribute_ending(path, value, "\n")
    }

    /// For a value that would keep a newline: it ends with `end` instead.
    pub fn set_attribute_ending(
        &self,
        path: impl AsRef<Path>,
        value: &str,
        end: &str,
    ) -> Result<(), Failure> {
        let path = path.as_ref();
        log::debug!("write {value:?} to {}", path.display());
        let write = || {
            let mut file =
                OpenOptions::new().write(true).truncate(true).open(self.locate(path)?)?;
            file.write_all(format!("{value}{end}").as_bytes())
        };
        write().cannot(format_args!("write {value:?} to {}", path.display()))
    }

    /// Lends the route netlink socket, opening it on first use.
    pub fn route<T>(
        &self,
        talk: impl FnOnce(&mut Socket) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.lend(&self.route, || Socket::open(Family::Route), talk)
    }

    pub(super) fn ethtool<T>(
        &self,
        talk: impl FnOnce(&mut Ethtool) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.lend(&self.ethtool, Ethtool::open, talk)
    }

    fn lend<S, T>(
        &self,
        slot: &Mutex<Option<S>>,
        open: impl FnOnce() -> Result<S, Failure>,
        talk: impl FnOnce(&mut S) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.require_live()?;
        let mut slot = lock(slot);
        match &mut *slot {
            Some(socket) => talk(socket),
            None => talk(slot.insert(open()?)),
        }
    }

    /// Opens RDMA netlink, but only when that cannot load `ib_core`. The socket is not kept, as
    /// it pins the module.
    pub fn rdma(&self) -> Result<Socket, Failure> {
        self.require_live()?;
        if !self.exists("/sys/class/infiniband") {
            return Err(Failure::new("ib_core is not loaded"));
        }
        Socket::open(Family::Rdma)
    }

    /// RDMA netlink finds a device only by its index, and listing all for each is slow.
    pub fn rdma_device(&self, name: &DeviceName) -> Result<Option<Registered>, Failure> {
        self.rdma_device_on(&mut self.rdma()?, name)
    }

    pub(super) fn rdma_device_on(
        &self,
        socket: &mut Socket,
        name: &DeviceName,
    ) -> Result<Option<Registered>, Failure> {
        let mut indices = lock(&self.rdma_indices);
        let known = indices.get(name).and_then(|&index| rdma::device(socket, index).ok());
        if let Some(device) = known.filter(|device| device.name == *name) {
            return Ok(Some(device));
        }
        let devices = rdma::devices(socket)?;
        *indices = devices.iter().map(|device| (device.name.clone(), device.index)).collect();
        Ok(devices.into_iter().find(|device| device.name == *name))
    }

    /// A device whose deletion is blocked is still found by its index.
    pub(super) fn forget_rdma_device(&self, name: &DeviceName) {
        lock(&self.rdma_indices).remove(name);
    }

    /// Lets go of what would keep a module loaded.
    pub fn release_modules(&self) {
        lock(&self.configfs).take();
    }
}

/// What these mutexes guard is never half changed.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

fn seen<T>(path: &Path, result: io::Result<T>) -> Seen<T> {
    match &result {
        Ok(_) => log::debug!("read {}", path.display()),
        Err(error) => log::debug!("read {}: {error}", path.display()),
    }
    match result {
        Err(error)
            if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) =>
        {
            Seen::Absent
        }
        result => result.cannot(format_args!("read {}", path.display())).into(),
    }
}

/// Resolves `path` to one relative to `root` that holds no link and no `..`.
fn confine(root: &Path, path: &Path) -> io::Result<PathBuf> {
    const LINK_LIMIT: usize = 40;
    fn parts(path: &Path) -> impl DoubleEndedIterator<Item = OsString> {
        path.components()
            .filter(|part| matches!(part, Component::Normal(_) | Component::ParentDir))
            .map(|part| part.as_os_str().to_owned())
    }

    let mut waiting: VecDeque<OsString> = parts(path).collect();
    let mut resolved = PathBuf::new();
    let mut links = 0;
    while let Some(part) = waiting.pop_front() {
        if part == ".." {
            resolved.pop();
            continue;
        }
        resolved.push(part);
        let target = match fs::read_link(root.join(&resolved)) {
            Ok(target) => target,
            Err(error) if error.raw_os_error() == Some(Errno::EINVAL as i32) => continue,
            Err(error) => return Err(error),
        };
        links += 1;
        if links > LINK_LIMIT {
            return Err(Errno::ELOOP.into());
        }
        resolved.pop();
        if target.is_absolute() {
            resolved.clear();
        }
        parts(&target).rev().for_each(|part| waiting.push_front(part));
    }
    Ok(resolved)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn nothing_leads_out_of_a_captured_tree() {
        let outside = tempfile::tempdir().unwrap();
        let root = outside.path().join("root");
        fs::create_dir_all(root.join("sys")).unwrap();
        fs::write(outside.path().join("value"), "outside").unwrap();
        fs::write(root.join("value"), "inside\n").unwrap();
        symlink("../../value", root.join("sys/relative")).unwrap();
        symlink(outside.path().join("value"), root.join("sys/absolute")).unwrap();
        symlink("loop", root.join("sys/loop")).unwrap();
        nix::unistd::mkfifo(&root.join("sys/pipe"), nix::sys::stat::Mode::S_IRWXU).unwrap();

        let host = Host::captured(&root).unwrap();
        assert_eq!(host.attribute("/sys/relative"), Seen::Is("inside".into()));
        assert_eq!(host.attribute("/sys/../../value"), Seen::Is("inside".into()));
        assert_eq!(host.attribute("/sys/absolute"), Seen::Absent);
        assert!(matches!(host.attribute("/sys/loop"), Seen::Unknown(_)));
        assert!(matches!(host.attribute("/sys/pipe"), Seen::Unknown(_)));
    }
}
