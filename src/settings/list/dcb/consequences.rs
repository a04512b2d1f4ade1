//! What each driver does besides, when DCB changes.

use serde_json::json;

use super::Dcb;
use crate::model::text;
use crate::settings::list::pause::Pause;
use crate::settings::{Consequences, Disturbance, Driver};

pub(super) fn of(changed: &Dcb, before: Option<&Dcb>, driver: Driver) -> Consequences {
    let entries = before.map(|before| {
        let mut after = before.clone();
        after.dscp.extend(changed.dscp.clone());
        (before.entries(), after.entries())
    });
    let switches_trust =
        !changed.dscp.is_empty() && entries.is_none_or(|(was, is)| (was == 0) != (is == 0));
    let mut all = Consequences::from(match driver {
        Driver::Ice => Disturbance::RestartsLink,
        Driver::Mlx5 if changed.pfc.is_none() && !switches_trust && changed.dcbx.is_none() => {
            Disturbance::None
        }
        Driver::Bnxt if changed.pfc.is_none() && !changed.has_ets() => Disturbance::None,
        _ => Disturbance::ResetsLink,
    });
    match driver {
        _ if changed.pfc.is_none() => {}
        // ice only hides it.
        Driver::Ice if !changed.has_pfc() => {
            all.overwrites::<Pause>(json!({"rx": null, "tx": null}))
        }
        Driver::Mlx5 | Driver::Ice => all.overwrites::<Pause>(json!({"rx": false, "tx": false})),
        _ => {}
    }
    match (driver, entries.filter(|_| switches_trust)) {
            (Driver::Mlx5, Some((0, _))) => all.note(
                "the port will take priorities from DSCP, not from the VLAN tag; a DSCP value that is not listed starts with priority DSCP/8",
            ),
            (Driver::Mlx5, Some(_)) => all.note("the port will take priorities from the VLAN tag, not from DSCP"),
            (Driver::Ice, Some((0, _))) => all.note("the driver switches to DSCP mode, and resets ETS"),
            (Driver::Ice, Some(_)) => all.note("the driver leaves DSCP mode, and resets ETS and PFC"),
            _ => {}
        }
    if driver == Driver::Mlx5 && changed.dscp.values().any(|own| own.0.is_empty()) {
        all.note("a DSCP value whose entry is deleted gets priority 0, which `dcb` does not show");
    }
    let is_new =
        |dscp| before.and_then(|own| own.dscp.get(dscp)).is_some_and(|own| own.0.is_empty());
    let new = Vec::from_iter(changed.dscp.keys().filter(|own| is_new(own) && own.0 >= 8));
    if driver == Driver::Mlx5 && !new.is_empty() {
        let new = text::list(new);
        all.note(format!(
            "after an undo, DSCP {new} would have priority 0, which `dcb` does not show"
        ));
        if !switches_trust {
            all.undo_may_miss(format!(
                "deleting the entry of DSCP {new} sets its hidden priority to 0, and that may have been another"
            ));
        }
    }
    all
}
