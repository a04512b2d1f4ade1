//! modprobe.d: what modules get at the next boot, and which ones do not load.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::model::{Observing, Owner};
use crate::resources::common::file::ObservedFile;
use crate::sys::Host;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct DropIn {
    pub file: ObservedFile,
    /// The running kernel's initramfs, which holds a copy of modprobe.d.
    pub initramfs: Option<String>,
    pub is_newer_than_initramfs: bool,
}

fn path(owner: &Owner) -> String {
    format!("/etc/modprobe.d/rdmactl-{owner}.conf")
}

impl DropIn {
    pub fn is_of(&self, owner: &Owner) -> bool {
        self.file.path.as_os_str() == path(owner).as_str()
    }

    pub fn read(host: &Host, observing: Observing<'_>) -> Self {
        let path = path(observing.owner);
        let image = initramfs(host, &observing.identity.kernel);
        Self {
            is_newer_than_initramfs: image
                .as_ref()
                .is_some_and(|(built, _)| modified(host, &path) > Some(*built)),
            initramfs: image.map(|(_, image)| image),
            file: ObservedFile::read(host, path),
        }
    }
}

/// When the running kernel's initramfs was built, and its path.
pub fn initramfs(host: &Host, kernel: &str) -> Option<(SystemTime, String)> {
    let images = [
        format!("/boot/initrd.img-{kernel}"),
        format!("/boot/initramfs-{kernel}.img"),
        format!("/boot/initrd-{kernel}"),
    ];
    images.into_iter().find_map(|image| Some((modified(host, &image)?, image)))
}

pub fn modified(host: &Host, path: &str) -> Option<SystemTime> {
    host.metadata(path).ok()?.modified().ok()
}
