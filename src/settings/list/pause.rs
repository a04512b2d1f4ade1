//! Global pause, which stops all priorities at once.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::dcb::Dcb;
use crate::model::{Code, Failure, Finding, InterfaceName, Seen};
use crate::settings::{Consequences, Disturbance, Driver, Reading, Review, Setting, Subject};
use crate::sys::netlink::ethtool;
use crate::sys::{Host, bus};

const ETHTOOL_MSG_PAUSE_GET: u8 = 21;
const ETHTOOL_MSG_PAUSE_SET: u8 = 22;
const ETHTOOL_A_PAUSE_AUTONEG: u16 = 2;
const ETHTOOL_A_PAUSE_RX: u16 = 3;
const ETHTOOL_A_PAUSE_TX: u16 = 4;

/// Global pause frames, as `ethtool -A` sets them.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Pause {
    /// Whether the two ends of the link agree on it.
    pub autoneg: Option<bool>,
    /// Whether the interface obeys pause frames.
    pub rx: Option<bool>,
    /// Whether it sends them.
    pub tx: Option<bool>,
}

impl Pause {
    pub const OFF: Self = Self { autoneg: None, rx: Some(false), tx: Some(false) };

    pub fn is_on(&self) -> bool {
        self.rx == Some(true) || self.tx == Some(true)
    }

    pub fn beside_pfc(interface: impl std::fmt::Display) -> Finding {
        let message =
            format!("{interface} has global pause beside PFC; a port can use only one of them");
        Finding::warning(Code::PauseBesidePfc, message)
            .hint("declare `pause: {rx: false, tx: false}`")
    }
}

impl Setting for Pause {
    type Target = InterfaceName;
    const KEY: &str = "pause";
    const AFTER: &[&str] = &["dcb"];
    const CONSULTS: &[&str] = &["dcb"];

    fn read(host: &Host, at: &InterfaceName) -> Seen<Reading<Self>> {
        ethtool::get(host, at, ETHTOOL_MSG_PAUSE_GET, |reply| {
            let value = Self {
                autoneg: reply.switch(ETHTOOL_A_PAUSE_AUTONEG),
                rx: reply.switch(ETHTOOL_A_PAUSE_RX),
                tx: reply.switch(ETHTOOL_A_PAUSE_TX),
            };
            // It shows that of its physical function.
            match bus::is_virtual_function(host, at) {
                true => Reading { value: Self::default(), max: None, fixed: Some(value) },
                false => value.into(),
            }
        })
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        ethtool::set(host, at, ETHTOOL_MSG_PAUSE_SET, |message| {
            message
                .optional_switch(ETHTOOL_A_PAUSE_AUTONEG, self.autoneg)
                .optional_switch(ETHTOOL_A_PAUSE_RX, self.rx)
                .optional_switch(ETHTOOL_A_PAUSE_TX, self.tx)
        })
    }

    fn review(mut self, live: Option<&Reading<Self>>, review: &mut Review<'_>) -> Self {
        let (target, driver) = (review.subject.target, review.subject.driver());
        let Some(Reading { value: live, .. }) = live else { return self };
        let keeps_autoneg = matches!(driver, Driver::Mlx5 | Driver::Ionic | Driver::Ice);
        if keeps_autoneg && self.autoneg.zip(live.autoneg).is_some_and(|(own, live)| own != live) {
            let message = format!("the driver of {target} cannot change `pause.autoneg`");
            review.object(
                "autoneg",
                Finding::blocker(Code::SettingUnsupported, message).hint("remove the field"),
            );
        }
        // While they negotiate, these show the outcome and ignore what is asked for.
        if driver == Driver::Igb && self.rx.or(self.tx).is_some() {
            self.autoneg.get_or_insert(false);
        }
        if self.is_on() && review.planned::<Dcb>().is_some_and(|dcb| dcb.has_pfc()) {
            let finding = match driver {
                Driver::Ice => Finding::blocker(
                    Code::PauseBesidePfc,
                    format!("{target} refuses global pause beside PFC"),
                )
                .hint("declare `dcb: {pfc: []}`, or turn `pause` off"),
                _ => Self::beside_pfc(target),
            };
            review.object(if self.rx == Some(true) { "rx" } else { "tx" }, finding);
        }
        self
    }

    /// It goes off before PFC comes on, and on after PFC has gone off.
    fn first_part(self) -> Option<Self> {
        (!self.is_on()).then_some(self)
    }

    fn consequences(&self, _before: Option<&Self>, driver: Driver) -> Consequences {
        if driver == Driver::Mlx5 { Disturbance::None } else { Disturbance::ResetsLink }.into()
    }

    fn exported(self, subject: Subject<'_>) -> Self {
        // What is negotiated depends on the switch.
        if self.autoneg == Some(true) && subject.driver() == Driver::Igb {
            return Self { autoneg: self.autoneg, ..Self::default() };
        }
        self
    }
}
