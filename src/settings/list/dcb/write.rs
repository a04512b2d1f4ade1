//! Writing DCB's parts in an order that all drivers take.

use super::{Dcb, Dcbx, Mapping, ets};
use crate::model::{Failure, InterfaceName, While};
use crate::settings::{AtMost, Driver, Dscp, Priorities};
use crate::sys::Host;
use crate::sys::netlink::dcb::{
    self, DCB_CAP_DCBX_HOST, DCB_CAP_DCBX_LLD_MANAGED, DCB_CAP_DCBX_VER_CEE, DCB_CAP_DCBX_VER_IEEE,
    DscpEntry,
};

/// The host must own DCBX while it writes. On ice the entries reset ETS and PFC, and bnxt_en needs
/// ETS before PFC.
pub(super) fn write(changed: &Dcb, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
    let (driver, live) = (Driver::of(host, at), dcb::get(host, at));
    let live = live.known().map_err(Failure::new)?;
    let set_dcbx = |owner| dcb::set_dcbx(host, at, mode(owner, live.dcbx.unwrap_or(0), driver));
    changed.dcbx.filter(|&own| own == Dcbx::Host).map_or(Ok(()), set_dcbx)?;

    // Deletions come last, so that a port does not stop trusting DSCP in between.
    let (deleted, others): (Vec<_>, Vec<_>) =
        changed.dscp.iter().partition(|(_, own)| own.0.is_empty());
    for (&dscp, wanted) in others.into_iter().chain(deleted) {
        map(host, at, driver, dscp, (&Mapping::among(&live.dscp, dscp), wanted))
            .cannot(format_args!("map DSCP {dscp}"))?;
    }
    // Replacing its only entry takes ice out of DSCP mode for a moment.
    let was_reset = driver == Driver::Ice
        && matches!(live.dscp[..], [only] if changed.dscp.contains_key(&AtMost(only.dscp)))
        && changed.entries() > 0;
    let was_never_set = |own: &dcb::Ets| [own.prio_tc, own.tc_tsa, own.tc_tx_bw] == [[0; 8]; 3];
    let precedes_pfc =
        |own: &dcb::Ets| driver == Driver::Bnxt && changed.pfc.is_some() && was_never_set(own);
    if let Some(before) = live.ets.filter(|own| changed.has_ets() || was_reset || precedes_pfc(own))
    {
        dcb::set_ets(host, at, ets::with(before, changed)).cannot("set ETS")?;
    }
    if (changed.pfc.is_some() || was_reset)
        && let Some(mut pfc) = live.pfc
    {
        let mask = |all: &Priorities| all.0.iter().map(|own| 1 << own.0).sum();
        pfc.pfc_en = changed.pfc.as_ref().map_or(pfc.pfc_en, mask);
        dcb::set_pfc(host, at, pfc).cannot("set PFC")?;
    }
    changed.dcbx.filter(|&own| own != Dcbx::Host).map_or(Ok(()), set_dcbx)
}

/// mlx5 replaces an entry by itself. The others would list both, or refuse the second.
fn map(
    host: &Host,
    at: &InterfaceName,
    driver: Driver,
    dscp: Dscp,
    (Mapping(live), Mapping(wanted)): (&Mapping, &Mapping),
) -> Result<(), Failure> {
    let set = |priority, is_present| {
        dcb::set_entry(host, at, DscpEntry { dscp: dscp.0, priority }, is_present)
    };
    if driver != Driver::Mlx5 || wanted.is_empty() {
        live.iter().try_for_each(|own| set(own.0, false))?;
    }
    wanted.iter().try_for_each(|own| set(own.0, true))
}

fn mode(owner: Dcbx, live: u8, driver: Driver) -> u8 {
    match owner {
        Dcbx::Host if driver == Driver::Mlx5 && live & DCB_CAP_DCBX_VER_IEEE != 0 => {
            live & !DCB_CAP_DCBX_LLD_MANAGED | DCB_CAP_DCBX_HOST
        }
        Dcbx::Host => DCB_CAP_DCBX_HOST | DCB_CAP_DCBX_VER_IEEE,
        Dcbx::Cee => DCB_CAP_DCBX_HOST | DCB_CAP_DCBX_VER_CEE,
        Dcbx::Firmware if driver == Driver::Mlx5 => 0,
        Dcbx::Firmware => live & !DCB_CAP_DCBX_HOST,
    }
}
