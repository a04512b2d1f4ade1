//! modprobe.d: the parameters that modules get at the next boot.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{ModuleName, Observing, Owner};
use crate::resources::common::file::ObservedFile;
use crate::sys::{Host, drop_ins};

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
        let kernel = &observing.identity.kernel;
        let images = [
            format!("/boot/initrd.img-{kernel}"),
            format!("/boot/initramfs-{kernel}.img"),
            format!("/boot/initrd-{kernel}"),
        ];
        let modified = |path: &str| host.metadata(path).ok()?.modified().ok();
        let image = images.into_iter().find_map(|image| Some((modified(&image)?, image)));
        Self {
            is_newer_than_initramfs: image
                .as_ref()
                .is_some_and(|(built, _)| modified(&path) > Some(*built)),
            initramfs: image.map(|(_, image)| image),
            file: ObservedFile::read(host, path),
        }
    }
}

/// What the administrator's `options` lines give to each module.
pub fn options(host: &Host) -> BTreeMap<ModuleName, BTreeMap<String, String>> {
    let mut options: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
    for path in drop_ins::paths(host, &["/etc/modprobe.d"], ".conf") {
        for line in host.text(path).ok().unwrap_or_default().lines() {
            let mut words = line.split_whitespace();
            if let (Some("options"), Some(Ok(module))) =
                (words.next(), words.next().map(str::parse))
            {
                let pairs = words.filter_map(|word| word.split_once('='));
                let values = pairs.map(|(name, value)| (name.replace('-', "_"), value.to_owned()));
                options.entry(module).or_default().extend(values);
            }
        }
    }
    options
}
