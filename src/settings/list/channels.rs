//! The numbers of an interface's queues.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Failure, Finding, InterfaceName, Seen};
use crate::settings::{Disturbance, Reading, Setting, Subject, UpTo};
use crate::sys::Host;
use crate::sys::netlink::ethtool;

const ETHTOOL_MSG_CHANNELS_GET: u8 = 17;
const ETHTOOL_MSG_CHANNELS_SET: u8 = 18;
const ETHTOOL_A_CHANNELS_RX_MAX: u16 = 2;
const ETHTOOL_A_CHANNELS_TX_MAX: u16 = 3;
const ETHTOOL_A_CHANNELS_OTHER_MAX: u16 = 4;
const ETHTOOL_A_CHANNELS_COMBINED_MAX: u16 = 5;
const ETHTOOL_A_CHANNELS_RX_COUNT: u16 = 6;
const ETHTOOL_A_CHANNELS_TX_COUNT: u16 = 7;
const ETHTOOL_A_CHANNELS_OTHER_COUNT: u16 = 8;
const ETHTOOL_A_CHANNELS_COMBINED_COUNT: u16 = 9;

/// Numbers of channels, as `ethtool -L` sets them.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Channels {
    /// Those that receive and send.
    combined: Option<UpTo>,
    /// Those that only receive.
    rx: Option<UpTo>,
    /// Those that only send.
    tx: Option<UpTo>,
    /// Those that do neither, such as for the link's interrupts.
    other: Option<UpTo>,
}

impl Setting for Channels {
    type Target = InterfaceName;
    const KEY: &str = "channels";
    const DISTURBANCE: Disturbance = Disturbance::ResetsLink;

    fn read(host: &Host, at: &InterfaceName) -> Seen<Reading<Self>> {
        ethtool::get(host, at, ETHTOOL_MSG_CHANNELS_GET, |reply| {
            let count = |kind| reply.u32(kind).map(UpTo::Number);
            let value = Self {
                combined: count(ETHTOOL_A_CHANNELS_COMBINED_COUNT),
                rx: count(ETHTOOL_A_CHANNELS_RX_COUNT),
                tx: count(ETHTOOL_A_CHANNELS_TX_COUNT),
                other: count(ETHTOOL_A_CHANNELS_OTHER_COUNT),
            };
            let max = Self {
                combined: count(ETHTOOL_A_CHANNELS_COMBINED_MAX),
                rx: count(ETHTOOL_A_CHANNELS_RX_MAX),
                tx: count(ETHTOOL_A_CHANNELS_TX_MAX),
                other: count(ETHTOOL_A_CHANNELS_OTHER_MAX),
            };
            Reading { value, max: Some(max), fixed: None }
        })
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        let number = |count: Option<UpTo>| count?.number();
        let written = ethtool::set(host, at, ETHTOOL_MSG_CHANNELS_SET, |message| {
            message
                .optional_u32(ETHTOOL_A_CHANNELS_COMBINED_COUNT, number(self.combined))
                .optional_u32(ETHTOOL_A_CHANNELS_RX_COUNT, number(self.rx))
                .optional_u32(ETHTOOL_A_CHANNELS_TX_COUNT, number(self.tx))
                .optional_u32(ETHTOOL_A_CHANNELS_OTHER_COUNT, number(self.other))
        });
        let hint =
            "an RSS table (`ethtool -x`), a filter or an RDMA driver may need the present channels";
        written.map_err(|failure| failure.hint(hint))
    }

    fn check(&self, subject: Subject<'_>) -> Vec<(&'static str, Finding)> {
        let lacks = |count: Option<UpTo>| count.is_none_or(|own| own == UpTo::Number(0));
        let is_mute = lacks(self.combined) && (lacks(self.rx) || lacks(self.tx));
        let fields = [("combined", self.combined), ("rx", self.rx), ("tx", self.tx)];
        let zeros = fields.into_iter().filter(|(_, own)| is_mute && *own == Some(UpTo::Number(0)));
        let objection = |(field, _)| {
            let message = format!("{} needs a channel to receive and one to send", subject.target);
            (field, Finding::blocker(Code::SettingOutOfRange, message).hint("declare at least 1"))
        };
        zeros.map(objection).collect()
    }
}
