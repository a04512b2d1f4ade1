//! A driver's own switches.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::coalesce::Coalesce;
use super::dcb::Dcb;
use super::features::Features;
use crate::model::{Failure, InterfaceName, Seen};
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
        // A declared spelling comes after the driver's own.
        let mut spellings =
            Vec::from_iter(self.0.iter().filter(|(own, _)| switches::spells(own, name)));
        spellings.sort_by_key(|(own, _)| *own != name);
        spellings.last().map(|(_, on)| **on)
    }
}

impl Setting for PrivateFlags {
    type Target = InterfaceName;
    const KEY: &str = "private-flags";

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
        Self(switches::respell(&self.0, stands_for, ("private flag", &known), review))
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
