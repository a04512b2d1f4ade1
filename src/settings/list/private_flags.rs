//! A driver's own switches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::coalesce::Coalesce;
use super::dcb::Dcb;
use super::features::Features;
use crate::model::{Code, Failure, Finding, InterfaceName, Seen};
use crate::settings::switches::{self, Switches};
use crate::settings::{Consequences, Disturbance, Driver, Reading, Review, Setting};
use crate::sys::Host;
use crate::sys::netlink::ethtool;

const ETHTOOL_MSG_PRIVFLAGS_GET: u8 = 13;
const ETHTOOL_MSG_PRIVFLAGS_SET: u8 = 14;
const ETHTOOL_A_PRIVFLAGS_FLAGS: u16 = 2;

/// By the names that `ethtool --show-priv-flags` shows.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct PrivateFlags(Switches);

impl PrivateFlags {
    pub fn get(&self, name: &str) -> Option<bool> {
        self.0.get(name).copied()
    }
}

impl Setting for PrivateFlags {
    type Target = InterfaceName;
    const KEY: &str = "private-flags";
    const CONSULTS: &[&str] = &["features", "dcb"];

    fn read(host: &Host, at: &InterfaceName) -> Seen<Reading<Self>> {
        ethtool::get(host, at, ETHTOOL_MSG_PRIVFLAGS_GET, |reply| {
            Self(ethtool::bits(reply.nest(ETHTOOL_A_PRIVFLAGS_FLAGS)).into_iter().collect()).into()
        })
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        let written = ethtool::set(host, at, ETHTOOL_MSG_PRIVFLAGS_SET, |message| {
            ethtool::with_bits(message, ETHTOOL_A_PRIVFLAGS_FLAGS, &self.0)
        });
        written
            .map_err(|failure| failure.hint("a feature or another flag may forbid it; see `dmesg`"))
    }

    fn review(self, live: Option<&Reading<Self>>, review: &mut Review<'_>) -> Self {
        let known =
            Vec::from_iter(live.into_iter().flat_map(|own| own.value.0.keys()).map(String::as_str));
        let stands_for = |typed: &str, _| {
            Vec::from_iter(known.iter().copied().find(|own| switches::spells(typed, own)))
        };
        let meant = switches::respell(&self.0, stands_for, ("private flag", &known), review);
        let is_changed =
            |(name, on): &(&String, &bool)| live.and_then(|own| own.value.0.get(*name)) != Some(on);
        for (name, &on) in meant.iter().filter(is_changed) {
            if let Some(finding) = obstacle(name, on, review) {
                review.object(name, finding);
            }
        }
        Self(meant)
    }

    fn consequences(&self, _before: Option<&Self>, driver: Driver) -> Consequences {
        let mut all = Consequences::from(Disturbance::ResetsLink);
        for (name, &on) in &self.0 {
            // A feature that a flag has kept off comes back if it is still wanted.
            let kept_off = |is_kept_off: bool| is_kept_off.then_some(false);
            match (driver, name.as_str()) {
                (Driver::Mlx5, "rx_cqe_compress") => {
                    all.overwrites::<Features>(
                        json!({"rx-hashing": kept_off(on), "rx-gro-hw": kept_off(on)}),
                    );
                    if on {
                        all.note("the driver turns the feature rx-hashing off");
                    }
                }
                (Driver::Mlx5, "rx_striding_rq") => {
                    all.overwrites::<Features>(
                        json!({"rx-lro": kept_off(!on), "rx-gro-hw": kept_off(!on)}),
                    );
                }
                (Driver::Mlx5, "rx_cqe_moder" | "tx_cqe_moder") => {
                    let side = if name.starts_with("rx") { "rx" } else { "tx" };
                    let [usecs, frames] = ["usecs", "frames"].map(|unit| format!("{side}-{unit}"));
                    all.overwrites::<Coalesce>(
                        json!({format!("cqe-mode-{side}"): on, usecs: null, frames: null}),
                    );
                }
                (Driver::Ice, "fw-lldp-agent") => {
                    let (dcbx, pfc) = if on { ("firmware", None) } else { ("host", Some([0; 0])) };
                    all.overwrites::<Dcb>(
                        json!({"dcbx": dcbx, "pfc": pfc, "ets": null, "classes": null, "willing": null}),
                    );
                    all.note("the driver resets PFC and ETS, and the adapter keeps this flag over a reboot");
                }
                _ => {}
            }
        }
        all
    }
}

fn obstacle(name: &str, on: bool, review: &Review<'_>) -> Option<Finding> {
    let (cause, hint) = match (review.subject.driver(), name) {
        (Driver::Mlx5, _) => {
            let feature = review.live::<Features>()?.forbidding(name, on)?;
            (format!("{feature} is on"), format!("declare `features: {{{feature}: false}}` too"))
        }
        (Driver::Ice, "fw-lldp-agent") if review.live::<Dcb>()?.entries() > 0 => {
            ("it maps DSCP".to_owned(), "delete the entries in an earlier apply".to_owned())
        }
        _ => return None,
    };
    let message = format!("{} refuses to change {name} while {cause}", review.subject.target);
    Some(Finding::blocker(Code::Conflict, message).hint(hint))
}
