//! Interrupt coalescing.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Failure, Finding, InterfaceName, Seen};
use crate::settings::{Driver, Reading, Setting, Subject};
use crate::sys::Host;
use crate::sys::netlink::ethtool;

const ETHTOOL_MSG_COALESCE_GET: u8 = 19;
const ETHTOOL_MSG_COALESCE_SET: u8 = 20;
const ETHTOOL_A_COALESCE_RX_USECS: u16 = 2;
const ETHTOOL_A_COALESCE_RX_MAX_FRAMES: u16 = 3;
const ETHTOOL_A_COALESCE_RX_USECS_IRQ: u16 = 4;
const ETHTOOL_A_COALESCE_RX_MAX_FRAMES_IRQ: u16 = 5;
const ETHTOOL_A_COALESCE_TX_USECS: u16 = 6;
const ETHTOOL_A_COALESCE_TX_MAX_FRAMES: u16 = 7;
const ETHTOOL_A_COALESCE_TX_USECS_IRQ: u16 = 8;
const ETHTOOL_A_COALESCE_TX_MAX_FRAMES_IRQ: u16 = 9;
const ETHTOOL_A_COALESCE_USE_ADAPTIVE_RX: u16 = 11;
const ETHTOOL_A_COALESCE_USE_ADAPTIVE_TX: u16 = 12;
const ETHTOOL_A_COALESCE_USE_CQE_MODE_TX: u16 = 24;
const ETHTOOL_A_COALESCE_USE_CQE_MODE_RX: u16 = 25;

/// Interrupt coalescing of the interface's own queues, as `ethtool -C` sets it.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Coalesce {
    /// Microseconds to delay an interrupt after a packet arrives.
    rx_usecs: Option<u32>,
    /// The most packets to receive before an interrupt.
    rx_frames: Option<u32>,
    /// `rx-usecs` while an interrupt is being served.
    rx_usecs_irq: Option<u32>,
    /// `rx-frames` while an interrupt is being served.
    rx_frames_irq: Option<u32>,
    /// Microseconds to delay an interrupt after a packet is sent.
    tx_usecs: Option<u32>,
    /// The most packets to send before an interrupt.
    tx_frames: Option<u32>,
    /// `tx-usecs` while an interrupt is being served.
    tx_usecs_irq: Option<u32>,
    /// `tx-frames` while an interrupt is being served.
    tx_frames_irq: Option<u32>,
    /// Whether the driver adapts the receive values to the load.
    adaptive_rx: Option<bool>,
    /// Whether the driver adapts the send values to the load.
    adaptive_tx: Option<bool>,
    /// Whether each receive completion restarts the timer.
    cqe_mode_rx: Option<bool>,
    /// Whether each send completion restarts the timer.
    cqe_mode_tx: Option<bool>,
}

impl Setting for Coalesce {
    type Target = InterfaceName;
    const KEY: &str = "coalesce";
    const UNSUPPORTED: Code = Code::CoalesceUnsupported;

    fn read(host: &Host, at: &InterfaceName) -> Seen<Reading<Self>> {
        ethtool::get(host, at, ETHTOOL_MSG_COALESCE_GET, |reply| {
            Reading::from(Self {
                rx_usecs: reply.u32(ETHTOOL_A_COALESCE_RX_USECS),
                rx_frames: reply.u32(ETHTOOL_A_COALESCE_RX_MAX_FRAMES),
                rx_usecs_irq: reply.u32(ETHTOOL_A_COALESCE_RX_USECS_IRQ),
                rx_frames_irq: reply.u32(ETHTOOL_A_COALESCE_RX_MAX_FRAMES_IRQ),
                tx_usecs: reply.u32(ETHTOOL_A_COALESCE_TX_USECS),
                tx_frames: reply.u32(ETHTOOL_A_COALESCE_TX_MAX_FRAMES),
                tx_usecs_irq: reply.u32(ETHTOOL_A_COALESCE_TX_USECS_IRQ),
                tx_frames_irq: reply.u32(ETHTOOL_A_COALESCE_TX_MAX_FRAMES_IRQ),
                adaptive_rx: reply.switch(ETHTOOL_A_COALESCE_USE_ADAPTIVE_RX),
                adaptive_tx: reply.switch(ETHTOOL_A_COALESCE_USE_ADAPTIVE_TX),
                cqe_mode_tx: reply.switch(ETHTOOL_A_COALESCE_USE_CQE_MODE_TX),
                cqe_mode_rx: reply.switch(ETHTOOL_A_COALESCE_USE_CQE_MODE_RX),
            })
        })
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        let written = ethtool::set(host, at, ETHTOOL_MSG_COALESCE_SET, |message| {
            message
                .optional_u32(ETHTOOL_A_COALESCE_RX_USECS, self.rx_usecs)
                .optional_u32(ETHTOOL_A_COALESCE_RX_MAX_FRAMES, self.rx_frames)
                .optional_u32(ETHTOOL_A_COALESCE_RX_USECS_IRQ, self.rx_usecs_irq)
                .optional_u32(ETHTOOL_A_COALESCE_RX_MAX_FRAMES_IRQ, self.rx_frames_irq)
                .optional_u32(ETHTOOL_A_COALESCE_TX_USECS, self.tx_usecs)
                .optional_u32(ETHTOOL_A_COALESCE_TX_MAX_FRAMES, self.tx_frames)
                .optional_u32(ETHTOOL_A_COALESCE_TX_USECS_IRQ, self.tx_usecs_irq)
                .optional_u32(ETHTOOL_A_COALESCE_TX_MAX_FRAMES_IRQ, self.tx_frames_irq)
                .optional_switch(ETHTOOL_A_COALESCE_USE_ADAPTIVE_RX, self.adaptive_rx)
                .optional_switch(ETHTOOL_A_COALESCE_USE_ADAPTIVE_TX, self.adaptive_tx)
                .optional_switch(ETHTOOL_A_COALESCE_USE_CQE_MODE_TX, self.cqe_mode_tx)
                .optional_switch(ETHTOOL_A_COALESCE_USE_CQE_MODE_RX, self.cqe_mode_rx)
        });
        let hint = "the driver takes only some values, and some only while the link is down";
        written.map_err(|failure| failure.hint(hint))
    }

    /// While mlx5 adapts, it takes numbers with success and does not use them.
    fn check(&self, subject: Subject<'_>) -> Vec<(&'static str, Finding)> {
        let numbers = [
            ("rx-usecs", "adaptive-rx", self.adaptive_rx),
            ("rx-frames", "adaptive-rx", self.adaptive_rx),
            ("tx-usecs", "adaptive-tx", self.adaptive_tx),
            ("tx-frames", "adaptive-tx", self.adaptive_tx),
        ];
        let is_mlx5 = subject.driver() == Driver::Mlx5;
        let ignored = numbers.into_iter().filter(|(.., on)| is_mlx5 && *on == Some(true));
        let objection = |(field, switch, _)| {
            let message = format!("{} ignores `{field}` while `{switch}` is on", subject.target);
            let hint = format!("declare `{switch}: false` too, or remove `{field}`");
            (field, Finding::blocker(Code::SettingIgnored, message).hint(hint))
        };
        ignored.map(objection).collect()
    }
}
