//! IEEE data center bridging, from linux/dcbnl.h.

use nix::errno::Errno;
use nix::libc::{RTM_GETDCB, RTM_SETDCB};

use super::{Attributes, Message, field};
use crate::model::{Failure, InterfaceName, Seen};
use crate::sys::Host;

const DCB_CMD_IEEE_SET: u8 = 20;
const DCB_CMD_IEEE_GET: u8 = 21;
const DCB_CMD_SDCBX: u8 = 23;
const DCB_CMD_IEEE_DEL: u8 = 27;
const DCB_ATTR_IFNAME: u16 = 1;
const DCB_ATTR_IEEE: u16 = 13;
const DCB_ATTR_DCBX: u16 = 14;
const DCB_ATTR_IEEE_ETS: u16 = 1;
const DCB_ATTR_IEEE_PFC: u16 = 2;
const DCB_ATTR_IEEE_APP_TABLE: u16 = 3;
const DCB_ATTR_IEEE_APP: u16 = 1;
const IEEE_8021QAZ_APP_SEL_DSCP: u8 = 5;
const DCBMSG_LENGTH: usize = 4;
/// ice answers 1 or 2 for some of its successes.
const GREATEST_SUCCESS: u8 = 2;

pub const DCB_CAP_DCBX_HOST: u8 = 1;
pub const DCB_CAP_DCBX_LLD_MANAGED: u8 = 2;
pub const DCB_CAP_DCBX_VER_CEE: u8 = 4;
pub const DCB_CAP_DCBX_VER_IEEE: u8 = 8;
pub const IEEE_8021QAZ_TSA_STRICT: u8 = 0;
pub const IEEE_8021QAZ_TSA_CB_SHAPER: u8 = 1;
pub const IEEE_8021QAZ_TSA_ETS: u8 = 2;
pub const IEEE_8021QAZ_TSA_VENDOR: u8 = 255;

pub struct Ieee {
    pub ets: Option<Ets>,
    pub pfc: Option<Pfc>,
    /// A driver may list a code point more than once.
    pub dscp: Vec<DscpEntry>,
    pub dcbx: Option<u8>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct DscpEntry {
    pub dscp: u8,
    pub priority: u8,
}

/// `struct ieee_ets`. The kernel replaces it whole, so the rest is kept as it was read.
#[derive(Clone, Copy)]
pub struct Ets {
    pub willing: bool,
    pub ets_cap: u8,
    pub tc_tx_bw: [u8; 8],
    pub tc_tsa: [u8; 8],
    pub prio_tc: [u8; 8],
    whole: [u8; 59],
}

/// `struct ieee_pfc`, likewise.
#[derive(Clone, Copy)]
pub struct Pfc {
    pub pfc_cap: u8,
    pub pfc_en: u8,
    whole: [u8; 136],
}

impl Ets {
    /// Of `tc_tx_bw`, `tc_tsa` and `prio_tc`.
    const OFFSETS: [usize; 3] = [3, 19, 27];

    fn parse(bytes: &[u8]) -> Option<Self> {
        let [tc_tx_bw, tc_tsa, prio_tc] = Self::OFFSETS.map(|offset| field(bytes, offset));
        let whole: [u8; 59] = field(bytes, 0)?;
        Some(Self {
            willing: whole[0] != 0,
            ets_cap: whole[1],
            tc_tx_bw: tc_tx_bw?,
            tc_tsa: tc_tsa?,
            prio_tc: prio_tc?,
            whole,
        })
    }
}

/// Absent where the driver has no DCB.
pub fn get(host: &Host, interface: &InterfaceName) -> Seen<Ieee> {
    match host.route(|socket| socket.get(&message(RTM_GETDCB, DCB_CMD_IEEE_GET, interface), parse))
    {
        Err(failure) if failure.is(Errno::EOPNOTSUPP) => Seen::Absent,
        reply => reply.into(),
    }
}

pub fn parse(body: &[u8]) -> Option<Ieee> {
    let reply = Attributes::after(body, DCBMSG_LENGTH);
    let ieee = reply.nest(DCB_ATTR_IEEE);
    let entry = |(_, app): (u16, &[u8])| {
        let [selector, priority] = field(app, 0)?;
        let dscp = u16::from_ne_bytes(field(app, 2)?).try_into().ok()?;
        (selector == IEEE_8021QAZ_APP_SEL_DSCP).then_some(DscpEntry { dscp, priority })
    };
    let pfc = ieee.get(DCB_ATTR_IEEE_PFC).and_then(|bytes| field::<136>(bytes, 0));
    Some(Ieee {
        ets: ieee.get(DCB_ATTR_IEEE_ETS).and_then(Ets::parse),
        pfc: pfc.map(|whole| Pfc { pfc_cap: whole[0], pfc_en: whole[1], whole }),
        dscp: ieee.nest(DCB_ATTR_IEEE_APP_TABLE).into_iter().filter_map(entry).collect(),
        dcbx: reply.get(DCB_ATTR_DCBX).and_then(|own| own.first().copied()),
    })
}

pub fn set_ets(host: &Host, interface: &InterfaceName, ets: Ets) -> Result<(), Failure> {
    let mut bytes = ets.whole;
    bytes[0] = ets.willing.into();
    for (offset, part) in Ets::OFFSETS.into_iter().zip([ets.tc_tx_bw, ets.tc_tsa, ets.prio_tc]) {
        bytes[offset..offset + part.len()].copy_from_slice(&part);
    }
    change(host, interface, DCB_CMD_IEEE_SET, |ieee| ieee.bytes(DCB_ATTR_IEEE_ETS, &bytes))
}

pub fn set_pfc(host: &Host, interface: &InterfaceName, mut pfc: Pfc) -> Result<(), Failure> {
    pfc.whole[1] = pfc.pfc_en;
    change(host, interface, DCB_CMD_IEEE_SET, |ieee| ieee.bytes(DCB_ATTR_IEEE_PFC, &pfc.whole))
}

/// One to a message, as the kernel stops at any answer but 0.
pub fn set_entry(
    host: &Host,
    interface: &InterfaceName,
    entry: DscpEntry,
    is_present: bool,
) -> Result<(), Failure> {
    let app = [[IEEE_8021QAZ_APP_SEL_DSCP, entry.priority], u16::from(entry.dscp).to_ne_bytes()];
    let command = if is_present { DCB_CMD_IEEE_SET } else { DCB_CMD_IEEE_DEL };
    change(host, interface, command, |ieee| {
        ieee.nest(DCB_ATTR_IEEE_APP_TABLE, |table| {
            table.bytes(DCB_ATTR_IEEE_APP, app.as_flattened())
        })
    })
}

pub fn set_dcbx(host: &Host, interface: &InterfaceName, mode: u8) -> Result<(), Failure> {
    let request = message(RTM_SETDCB, DCB_CMD_SDCBX, interface).bytes(DCB_ATTR_DCBX, &[mode]);
    match answer(host, &request, DCB_ATTR_DCBX)? {
        0 => Ok(()),
        _ => Err(Failure::new("the driver keeps its DCBX mode")),
    }
}

fn change(
    host: &Host,
    interface: &InterfaceName,
    command: u8,
    fill: impl FnOnce(Message) -> Message,
) -> Result<(), Failure> {
    let request = message(RTM_SETDCB, command, interface).nest(DCB_ATTR_IEEE, fill);
    match answer(host, &request, DCB_ATTR_IEEE)? {
        ..=GREATEST_SUCCESS => Ok(()),
        // The low byte of -ENOTSUPP, which is no error number of user space.
        0xf4 => Err(Errno::EOPNOTSUPP.into()),
        negated => Err(Errno::from_raw(negated.wrapping_neg().into()).into()),
    }
}

/// The kernel acknowledges a change that failed, and puts the result in a byte of its reply.
fn answer(host: &Host, request: &Message, kind: u16) -> Result<u8, Failure> {
    let parse = |body: &[u8]| Attributes::after(body, DCBMSG_LENGTH).get(kind)?.first().copied();
    host.route(|socket| socket.get(request, parse))
}

fn message(kind: u16, command: u8, interface: &InterfaceName) -> Message {
    Message::new(kind, 0, &[0, command, 0, 0]).string(DCB_ATTR_IFNAME, interface)
}
