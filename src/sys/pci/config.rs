//! Configuration space. The numbers are from linux/pci_regs.h.

use std::fs::OpenOptions;
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::{Deserialize, Serialize};

use crate::model::{Failure, Seen, While};
use crate::sys::Host;

const PCI_CLASS_REVISION: u64 = 0x08;
const PCI_CAPABILITY_LIST: u64 = 0x34;
const PCI_STD_HEADER_SIZEOF: u64 = 0x40;
const PCI_CFG_SPACE_SIZE: u64 = 0x100;
const PCI_CAP_ID_EXP: u32 = 0x10;
const PCI_EXP_DEVCTL: u64 = 8;
const PCI_EXP_DEVCTL_READRQ: u16 = 0x7000;
const PCI_EXT_CAP_ID_ACS: u32 = 0x0d;
const PCI_ACS_CAP: u64 = 4;
const PCI_ACS_CTRL: u64 = 6;
pub const PCI_ACS_RR: u16 = 0x04;
pub const PCI_ACS_CR: u16 = 0x08;
const PCI_ACS_EC: u16 = 0x20;
const PCI_ACS_DT: u16 = 0x40;
/// The bits that send peers' traffic up to the root complex.
pub const REDIRECT: u16 = PCI_ACS_RR | PCI_ACS_CR | PCI_ACS_EC;
const LEAST_READ_REQUEST: u16 = 128;
/// A list of capabilities may be a ring.
const MOST_CAPABILITIES: usize = 480;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Acs {
    pub supported: u16,
    pub enabled: u16,
}

pub fn is_gone(host: &Host, folder: &Path) -> bool {
    read(host, folder, PCI_CLASS_REVISION) == Seen::Is(u32::MAX)
}

/// Absent without the capability.
pub fn acs(host: &Host, folder: &Path) -> Seen<Acs> {
    let registers = find_acs(host, folder).and_then(|own| read(host, folder, own + PCI_ACS_CAP));
    registers.map(|own| Acs { supported: own as u16, enabled: (own >> 16) as u16 })
}

/// With Direct Translated P2P, requests that use ATS pass in spite of the other bits.
pub fn redirects(host: &Host, folder: &Path) -> Option<bool> {
    match acs(host, folder) {
        Seen::Is(Acs { enabled, .. }) => Some(enabled & REDIRECT != 0 && enabled & PCI_ACS_DT == 0),
        Seen::Absent => Some(false),
        Seen::Unknown(_) => None,
    }
}

pub fn set_redirect(host: &Host, folder: &Path, bits: u16) -> Result<(), Failure> {
    let offset = *find_acs(host, folder).known().map_err(Failure::new)? + PCI_ACS_CTRL;
    write_bits(host, folder, offset, (REDIRECT, bits))
}

/// In bytes. Absent for a function that is not PCI Express.
pub fn read_request(host: &Host, folder: &Path) -> Seen<u16> {
    let control =
        find_express(host, folder).and_then(|own| read(host, folder, own + PCI_EXP_DEVCTL));
    control.map(|own| LEAST_READ_REQUEST << ((own as u16 & PCI_EXP_DEVCTL_READRQ) >> 12))
}

pub fn set_read_request(host: &Host, folder: &Path, bytes: u16) -> Result<(), Failure> {
    let offset = *find_express(host, folder).known().map_err(Failure::new)? + PCI_EXP_DEVCTL;
    let exponent = (bytes / LEAST_READ_REQUEST).checked_ilog2().unwrap_or(0) as u16;
    write_bits(host, folder, offset, (PCI_EXP_DEVCTL_READRQ, exponent << 12))
}

/// A kernel in lockdown lets nobody write.
pub fn is_locked_down(host: &Host) -> bool {
    host.attribute("/sys/kernel/security/lockdown").get().is_some_and(|own| !own.contains("[none]"))
}

fn find_express(host: &Host, folder: &Path) -> Seen<u64> {
    read(host, folder, PCI_CAPABILITY_LIST).and_then(|first| {
        let split = |header: u32| (header & 0xff, u64::from(header >> 8 & 0xfc));
        find(host, folder, (u64::from(first & 0xfc), PCI_STD_HEADER_SIZEOF), PCI_CAP_ID_EXP, split)
    })
}

fn find_acs(host: &Host, folder: &Path) -> Seen<u64> {
    if host.metadata(folder.join("config")).get().is_some_and(|own| own.len() == PCI_CFG_SPACE_SIZE)
    {
        return Seen::Absent;
    }
    let split = |header: u32| (header & 0xffff, u64::from(header >> 20 & 0xffc));
    find(host, folder, (PCI_CFG_SPACE_SIZE, PCI_CFG_SPACE_SIZE), PCI_EXT_CAP_ID_ACS, split)
}

/// `split` gives a header's id and the offset of the next. One below `least` ends the list.
fn find(
    host: &Host,
    folder: &Path,
    (mut offset, least): (u64, u64),
    wanted: u32,
    split: fn(u32) -> (u32, u64),
) -> Seen<u64> {
    for _ in 0..MOST_CAPABILITIES {
        if offset < least {
            break;
        }
        match read(host, folder, offset) {
            Seen::Is(u32::MAX) => break,
            Seen::Is(header) if split(header).0 == wanted => return Seen::Is(offset),
            Seen::Is(header) => offset = split(header).1,
            unknown => return unknown.map(u64::from),
        }
    }
    Seen::Absent
}

/// Never absent. Without root, the file ends at byte 64.
fn read(host: &Host, folder: &Path, offset: u64) -> Seen<u32> {
    let mut bytes = [0; 4];
    match host.open(folder.join("config")).known().map(|own| own.read_exact_at(&mut bytes, offset))
    {
        Ok(Ok(())) => Seen::Is(u32::from_le_bytes(bytes)),
        Ok(Err(_)) => Seen::Unknown("only root can read PCI configuration space".to_owned()),
        Err(reason) => Seen::Unknown(reason.to_owned()),
    }
}

/// Writes one 16-bit register. A wider write would clear the status bits beside it.
fn write_bits(
    host: &Host,
    folder: &Path,
    offset: u64,
    (mask, bits): (u16, u16),
) -> Result<(), Failure> {
    log::debug!(
        "write {bits:#06x} with the mask {mask:#06x} at {offset:#x} of {}/config",
        folder.display()
    );
    let write = || {
        let path = host.locate(folder.join("config"))?;
        let (file, mut bytes) = (OpenOptions::new().read(true).write(true).open(path)?, [0; 2]);
        file.read_exact_at(&mut bytes, offset)?;
        file.write_all_at(&(u16::from_le_bytes(bytes) & !mask | bits & mask).to_le_bytes(), offset)
    };
    write().cannot("write PCI configuration space")
}
