//! The sizes of an interface's rings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Failure, InterfaceName, Seen};
use crate::settings::{Disturbance, Reading, Setting, UpTo};
use crate::sys::Host;
use crate::sys::netlink::ethtool;

const ETHTOOL_MSG_RINGS_GET: u8 = 15;
const ETHTOOL_MSG_RINGS_SET: u8 = 16;
const ETHTOOL_A_RINGS_RX_MAX: u16 = 2;
const ETHTOOL_A_RINGS_TX_MAX: u16 = 5;
const ETHTOOL_A_RINGS_RX: u16 = 6;
const ETHTOOL_A_RINGS_TX: u16 = 9;

/// Ring sizes, as `ethtool -G` sets them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Rings {
    /// The entries of each receive ring.
    rx: Option<UpTo>,
    /// The entries of each send ring.
    tx: Option<UpTo>,
}

impl Setting for Rings {
    type Target = InterfaceName;
    const KEY: &str = "rings";
    const DISTURBANCE: Disturbance = Disturbance::ResetsLink;

    fn read(host: &Host, at: &InterfaceName) -> Seen<Reading<Self>> {
        ethtool::get(host, at, ETHTOOL_MSG_RINGS_GET, |reply| {
            let size = |kind| reply.u32(kind).map(UpTo::exactly);
            let value = Self { rx: size(ETHTOOL_A_RINGS_RX), tx: size(ETHTOOL_A_RINGS_TX) };
            let max = Self { rx: size(ETHTOOL_A_RINGS_RX_MAX), tx: size(ETHTOOL_A_RINGS_TX_MAX) };
            Reading { value, max: Some(max) }
        })
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        ethtool::set(host, at, ETHTOOL_MSG_RINGS_SET, |message| {
            message
                .optional_u32(ETHTOOL_A_RINGS_RX, self.rx.and_then(UpTo::number))
                .optional_u32(ETHTOOL_A_RINGS_TX, self.tx.and_then(UpTo::number))
        })
    }
}
