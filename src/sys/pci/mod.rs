//! PCI functions in sysfs: their place, links and errors.

pub mod addresses;
pub mod config;
pub mod driver;
pub mod functions;

use std::path::{Path, PathBuf};

use super::Host;
use crate::model::{Aer, PciFunction, PciPath, PcieRate, Seen};

pub const DEVICES: &str = "/sys/bus/pci/devices";

/// How much to read of each function on a path.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize, serde::Deserialize,
)]
pub enum Depth {
    Addresses,
    Links,
    /// Also AER and ACS, and whether it still answers.
    Health,
}

pub fn is_address(name: &str) -> bool {
    let parts: Vec<_> = name.split([':', '.']).collect();
    matches!(parts.as_slice(), [domain, bus, slot, function]
        if domain.len() >= 4 && [bus.len(), slot.len(), function.len()] == [2, 2, 1])
        && parts.iter().all(|part| part.bytes().all(|byte| byte.is_ascii_hexdigit()))
}

/// The function's own folder under `/sys/devices`, of a path or a link's target at or below it.
pub fn folder_in(path: &Path) -> Option<PathBuf> {
    let function = path.ancestors().find(|folder| name_of(folder).is_some_and(is_address))?;
    let below_sys = function.iter().skip_while(|part| *part != "devices");
    Some(Path::new("/sys").join(below_sys.collect::<PathBuf>()))
}

/// Its entry under `DEVICES`.
pub fn entry(address: &str) -> PathBuf {
    Path::new(DEVICES).join(address)
}

/// A number such as `vendor` or `class`.
pub fn id(host: &Host, folder: &Path, file: &str) -> Option<u32> {
    u32::from_str_radix(host.attribute(folder.join(file)).ok()?.trim_start_matches("0x"), 16).ok()
}

/// Absent where the firmware names none, which sysfs shows as -1.
pub fn numa_node(host: &Host, folder: &Path) -> Seen<u32> {
    let node = host.attribute(folder.join("numa_node")).parse(|text| text.parse::<i32>().ok());
    node.and_then(|node| node.try_into().map_or(Seen::Absent, Seen::Is))
}

pub fn path(host: &Host, folder: &Path, address: &str, depth: Depth) -> PciPath {
    let is_bridge = |above: &&Path| name_of(above).is_some_and(is_address);
    let mut bridges: Vec<_> = folder.ancestors().skip(1).take_while(is_bridge).collect();
    bridges.reverse();
    let root = folder.ancestors().nth(bridges.len() + 1).and_then(name_of);
    let bridge = |(level, folder): (usize, &Path)| {
        let is_upstream = level % 2 == 1;
        let mut own =
            function(host, folder, name_of(folder).unwrap_or_default(), is_upstream, depth);
        if depth == Depth::Health && level > 0 && !is_upstream {
            own.redirects = config::redirects(host, folder);
        }
        own
    };
    let mut own = function(host, folder, address, true, depth);
    own.is_gone = depth == Depth::Health && config::is_gone(host, folder);
    PciPath {
        root: root.and_then(|name| name.strip_prefix("pci")).map(str::to_owned),
        bridges: bridges.into_iter().enumerate().map(bridge).collect(),
        function: own,
    }
}

fn function(
    host: &Host,
    folder: &Path,
    address: &str,
    has_link_above: bool,
    depth: Depth,
) -> PciFunction {
    let read = |is_wanted: bool, which| match is_wanted && depth >= Depth::Links {
        true => rate(host, folder, which),
        false => Seen::default(),
    };
    PciFunction {
        address: address.to_owned(),
        current: read(has_link_above, "current"),
        max: read(true, "max"),
        aer: (depth == Depth::Health).then(|| aer(host, folder)).flatten(),
        ..PciFunction::default()
    }
}

/// `16.0 GT/s PCIe` and `16`. Without a link they read `Unknown`, and 0 or all ones.
fn rate(host: &Host, folder: &Path, which: &str) -> Seen<PcieRate> {
    let read = |part| host.attribute(folder.join(format!("{which}_link_{part}")));
    let speed = read("speed").parse(|text| {
        text.split(' ').next()?.parse().ok().filter(|speed| (1.0..=1024.0).contains(speed))
    });
    speed.and_then(|speed| {
        let lanes = |text: &str| text.parse().ok().filter(|width| (1..=32).contains(width));
        read("width").parse(lanes).map(|width| PcieRate { speed, width })
    })
}

fn aer(host: &Host, folder: &Path) -> Option<Aer> {
    let total = |severity| {
        let counts = host.text(folder.join(format!("aer_dev_{severity}"))).ok()?;
        let line = counts.lines().find(|line| line.starts_with("TOTAL_ERR_"))?;
        line.split_whitespace().nth(1)?.parse().ok()
    };
    Some(Aer {
        correctable: total("correctable")?,
        nonfatal: total("nonfatal")?,
        fatal: total("fatal")?,
    })
}

fn name_of(folder: &Path) -> Option<&str> {
    folder.file_name()?.to_str()
}
