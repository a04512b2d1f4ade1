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
    #[strum(disabled)]
    Other,
    /// That of a bond, a VLAN, a veth and the like.
    #[default]
    #[strum(disabled)]
    Software,
}

impl Driver {
    pub fn named(name: Option<&str>) -> Self {
        name.map_or(Self::Software, |name| name.parse().unwrap_or(Self::Other))
    }

    pub fn of(host: &Host, interface: &str) -> Self {
        let link = format!("{}/{interface}/device/driver", bus::NET);
        Self::named(host.link_name(link).as_deref())
    }
}
