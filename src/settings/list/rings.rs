//! The sizes of an interface's rings.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Failure, Finding, InterfaceName, Seen};
use crate::settings::{Disturbance, Driver, Reading, Review, Setting, UpTo};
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
            let size = |kind| reply.u32(kind).map(UpTo::Number);
            let value = Self { rx: size(ETHTOOL_A_RINGS_RX), tx: size(ETHTOOL_A_RINGS_TX) };
            let max = Self { rx: size(ETHTOOL_A_RINGS_RX_MAX), tx: size(ETHTOOL_A_RINGS_TX_MAX) };
            Reading { value, max: Some(max), fixed: None }
        })
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        ethtool::set(host, at, ETHTOOL_MSG_RINGS_SET, |message| {
            message
                .optional_u32(ETHTOOL_A_RINGS_RX, self.rx.and_then(UpTo::number))
                .optional_u32(ETHTOOL_A_RINGS_TX, self.tx.and_then(UpTo::number))
        })
    }

    /// Drivers round a size up, with success.
    fn review(self, live: Option<&Reading<Self>>, review: &mut Review<'_>) -> Self {
        let driver = review.subject.driver();
        let most = live.and_then(|own| own.max.clone()).unwrap_or_default();
        let mut fit = |field: &str, size: Option<UpTo>, most: Option<UpTo>, least_of_mlx5| {
            let fits = |size: &u32| Some(*size) <= most.and_then(UpTo::number);
            let Some(typed) = size?.number().filter(fits) else { return size };
            let (least, rounded) = match driver {
                Driver::Mlx5 => (least_of_mlx5, typed.checked_next_power_of_two()),
                Driver::Ice | Driver::I40e => (64, typed.checked_next_multiple_of(32)),
                Driver::Igb => (64, typed.checked_next_multiple_of(8)),
                _ => (1, Some(typed)),
            };
            if typed < least {
                let message =
                    format!("{} cannot have a `rings.{field}` of {typed}", review.subject.target);
                let finding = Finding::blocker(Code::SettingOutOfRange, message);
                review.object(field, finding.hint(format!("declare at least {least}")));
            } else if let Some(rounded) = rounded.filter(|&own| own != typed) {
                review.note(format!("the driver rounds `{field}` up from {typed} to {rounded}"));
            }
            rounded.map(UpTo::Number)
        };
        Self { rx: fit("rx", self.rx, most.rx, 16), tx: fit("tx", self.tx, most.tx, 64) }
    }
}
