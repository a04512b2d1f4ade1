//! The values of virtual functions that mlx5 keeps in switchdev mode, but sets only in legacy mode.

use crate::model::{Failure, InterfaceName, PciAddress, Seen, SwitchdevVf};
use crate::sys::Host;
use crate::sys::bus::{self, NET};
use crate::sys::netlink::devlink::Devlink;
use crate::sys::netlink::vf::{self, LinkState, Value, describe};

pub(super) fn is_on(host: &Host, address: &PciAddress) -> bool {
    Devlink::open(host, address).and_then(|mut own| own.is_switchdev()) == Seen::Is(true)
}

pub(super) fn is_mlx5_uplink(host: &Host, name: &InterfaceName) -> bool {
    let own = bus::hardware(host, &format!("{NET}/{name}"));
    own.driver.as_deref() == Some("mlx5_core")
        && own.pci.and_then(|own| own.parse().ok()).is_some_and(|own| is_on(host, &own))
}

pub(super) fn needs_legacy_mode(value: &Value) -> bool {
    !value.is_address() && !matches!(value, Value::Rate { .. })
}

/// None unless the interface is such an uplink.
pub fn observe(host: &Host, name: &InterfaceName) -> Result<Vec<SwitchdevVf>, Failure> {
    if !host.exists(format!("{NET}/{name}/device/virtfn0")) || !is_mlx5_uplink(host, name) {
        return Ok(Vec::new());
    }
    let listed = |values: &[Value], picks: fn(&Value) -> bool| {
        values.iter().any(picks).then(|| describe(values.iter().filter(|own| picks(own))))
    };
    let each = |(number, values): (u16, Vec<Value>)| SwitchdevVf {
        number,
        lost_with_it: listed(&values, |own| needs_legacy_mode(own) && !is_default(own)),
        lost_with_the_mode: listed(&values, |own| {
            matches!(own, Value::LinkState(LinkState::Auto | LinkState::Enable))
        }),
    };
    Ok(host.route(|socket| vf::get(socket, name))?.into_iter().map(each).collect())
}

/// As `mlx5_eswitch_clear_vf_vports_info` leaves it.
fn is_default(value: &Value) -> bool {
    matches!(
        value,
        Value::Vlan { id: 0, priority: 0, .. }
            | Value::SpoofCheck(false)
            | Value::Trust(false)
            | Value::LinkState(LinkState::Auto)
    )
}
