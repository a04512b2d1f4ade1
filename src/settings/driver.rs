//! The drivers whose ways some setting has to know.

use crate::sys::{Host, bus};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, strum::EnumString)]
#[strum(serialize_all = "snake_case")]
pub enum Driver {
    #[strum(serialize = "mlx5_core", serialize = "mlx5_core.sf")]
    Mlx5,
    #[strum(serialize = "bnxt_en")]
    Bnxt,
    Ice,
    #[strum(serialize = "i40e")]
    I40e,
    /// Intel's older drivers, which descend from one another.
    #[strum(serialize = "e1000e", serialize = "igb", serialize = "igc", serialize = "ixgbe")]
    Igb,
    Ionic,
    #[default]
    #[strum(disabled)]
    Other,
}

impl Driver {
    pub fn named(name: Option<&str>) -> Self {
        name.and_then(|name| name.parse().ok()).unwrap_or_default()
    }

    pub fn of(host: &Host, interface: &str) -> Self {
        let link = format!("{}/{interface}/device/driver", bus::NET);
        Self::named(host.link_name(link).as_deref())
    }
}
