//! Netlink requests by name, for the log.

use linux_raw_sys::netlink as uapi;

use super::{Family, Message};

/// `RDMA_NLDEV_CMD_*`, by number.
const RDMA_COMMANDS: [&str; 16] = [
    "UNSPEC",
    "GET",
    "SET",
    "NEWLINK",
    "DELLINK",
    "PORT_GET",
    "SYS_GET",
    "SYS_SET",
    "",
    "RES_GET",
    "RES_QP_GET",
    "RES_CM_ID_GET",
    "RES_CQ_GET",
    "RES_MR_GET",
    "RES_PD_GET",
    "GET_CHARDEV",
];
const RDMA_NL_GET_OP: u16 = (1 << 10) - 1;

pub fn describe(family: Family, message: &Message) -> String {
    macro_rules! among {
        ($($name:ident),*) => {
            [$((uapi::$name as u16, stringify!($name))),*].into_iter().find(|own| own.0 == message.kind).map(|own| own.1)
        };
    }
    let name = match family {
        Family::Route => among!(
            RTM_NEWLINK,
            RTM_DELLINK,
            RTM_GETLINK,
            RTM_SETLINK,
            RTM_NEWADDR,
            RTM_DELADDR,
            RTM_GETADDR,
            RTM_NEWROUTE,
            RTM_DELROUTE,
            RTM_GETROUTE,
            RTM_NEWNEIGH,
            RTM_GETNEIGH,
            RTM_NEWRULE,
            RTM_DELRULE,
            RTM_GETRULE,
            RTM_NEWQDISC,
            RTM_DELQDISC,
            RTM_GETQDISC,
            RTM_NEWTFILTER,
            RTM_DELTFILTER,
            RTM_GETTFILTER,
            RTM_GETDCB,
            RTM_SETDCB,
            RTM_GETNSID,
            RTM_GETNEXTHOP
        )
        .map(str::to_owned),
        Family::Rdma => RDMA_COMMANDS
            .get(usize::from(message.kind & RDMA_NL_GET_OP))
            .map(|own| format!("RDMA_NLDEV_CMD_{own}")),
        Family::Generic => message
            .body
            .first()
            .map(|own| format!("command {own} of generic netlink family {}", message.kind)),
        Family::Uevent => None,
    };
    name.unwrap_or_else(|| format!("{family:?} netlink message {}", message.kind))
}
