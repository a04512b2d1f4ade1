//! What a driver would refuse of a DCB change, or would not keep.

use super::{Dcb, Dcbx, Scheduling, Share, ets};
use crate::model::{Code, Finding, text};
use crate::settings::list::pause::Pause;
use crate::settings::{Driver, Review, Setting, Wanted};

pub const LLDPAD: &str = "lldpad.service";

pub(super) fn review(mut wanted: Dcb, live: Option<&Dcb>, review: &mut Review<'_>) -> Dcb {
    for (dscp, _) in wanted.dscp.iter().filter(|(_, own)| own.0.len() > 1) {
        let finding = Finding::blocker(
            Code::SettingOutOfRange,
            format!("DSCP {dscp} can have only one priority"),
        );
        review.object(format!("dscp.{dscp}"), finding.hint("declare one of them"));
    }
    let Some(live) = live else {
        let wants_any = wanted.has_pfc() || wanted.entries() > 0 || wanted.dcbx.is_some();
        if wants_any || wanted.has_ets() {
            let message = format!("the driver of {} has no DCB", review.subject.target);
            let hint = "declare it for the physical function, and not for a virtual function, a VLAN or a bond";
            review.object("", Finding::blocker(Code::SettingUnsupported, message).hint(hint));
        }
        return wanted;
    };
    ets::complete(&mut wanted, review.subject.driver());
    let mut after = live.clone();
    after.dcbx = wanted.dcbx.or(live.dcbx);
    after.pfc = wanted.pfc.clone().or(after.pfc);
    after.willing = wanted.willing.or(live.willing);
    after.dscp.extend(wanted.dscp.clone());
    after.ets.extend(&wanted.ets);
    after.classes.extend(&wanted.classes);

    if !wanted.ets.is_empty() {
        check_shares(&after, review);
    }
    check_owner(&wanted, (live, &after), review);
    if wanted.has_pfc() {
        check_pfc((live, &after), review);
    }
    wanted
}

fn check_shares(after: &Dcb, review: &mut Review<'_>) {
    let (target, total) = (review.subject.target, ets::total(&after.ets));
    let count = |share| after.ets.values().filter(|&&own| own == share).count();
    let has_shares = after.ets.values().any(|own| own.number().is_some());
    let (message, hint) = match review.subject.driver() {
        _ if has_shares && total != 100 => (
            format!("the ETS shares of {target} total {total}, and not 100"),
            "make the percentages total 100; `strict` does not count",
        ),
        Driver::Bnxt if count(Share::Number(0)) + count(Share::Word(Scheduling::Vendor)) > 0 => (
            format!("{target} takes neither a share of 0 nor `vendor`"),
            "give each at least 1, or `strict`",
        ),
        Driver::Mlx5 if count(Share::Number(100)) == 1 && count(Share::Number(0)) == 1 => (
            format!("{target} would show both 100 and 0 as 100"),
            "declare 99 and 1, or leave out the one with 0",
        ),
        _ => return,
    };
    review.object("ets", Finding::blocker(Code::SettingOutOfRange, message).hint(hint));
}

fn check_owner(wanted: &Dcb, (live, after): (&Dcb, &Dcb), review: &mut Review<'_>) {
    let (target, driver) = (review.subject.target, review.subject.driver());
    let changes = Dcb { dcbx: after.dcbx, ..live.clone() } != *after;
    let is_negotiated = wanted.pfc.is_some() || wanted.has_ets();
    let bond = target.interface().and_then(|name| review.topology.bond_of(name));
    let refuses =
        [live.dcbx, after.dcbx].iter().all(|own| own.is_some_and(|own| own != Dcbx::Host));
    let owner = if after.dcbx == Some(Dcbx::Cee) {
        "is in CEE mode"
    } else {
        "leaves DCBX to its firmware"
    };
    let hint = match driver {
        Driver::Ice if after.dcbx != Some(Dcbx::Cee) => {
            "declare `private-flags: {fw-lldp-agent: false}` for it"
        }
        Driver::Bnxt if after.dcbx != Some(Dcbx::Cee) => {
            "turn DCBX and LLDP off in the adapter's NVRAM, and reboot"
        }
        _ => "declare `dcb: {dcbx: host}` for it",
    };
    let finding = match (driver, bond) {
        (Driver::Ice, Some(bond)) if changes => {
            let message = format!("{target} refuses DCB changes while it is a member of {bond}");
            Finding::blocker(Code::SettingUnsupported, message)
                .hint("apply this before the bond is made")
        }
        (Driver::Ice, _)
            if live.dcbx != after.dcbx
                && [live.dcbx, after.dcbx].contains(&Some(Dcbx::Firmware)) =>
        {
            let message = format!(
                "{target} gives DCBX to its firmware, or takes it back, only by a private flag"
            );
            Finding::blocker(Code::SettingUnsupported, message)
                .hint("declare `fw-lldp-agent` under `private-flags`")
        }
        (Driver::Bnxt | Driver::Ice, _) if changes && refuses => Finding::blocker(
            Code::DcbxOwned,
            format!("{target} {owner}, and so refuses DCB changes"),
        )
        .hint(hint),
        _ if is_negotiated && after.dcbx == Some(Dcbx::Firmware) => {
            let message = format!(
                "{target} {owner}, which takes the switch's PFC and ETS whenever the link comes up"
            );
            Finding::warning(Code::DcbxOwned, message).hint(hint)
        }
        _ => return,
    };
    review.object("", finding);
}

fn check_pfc((live, after): (&Dcb, &Dcb), review: &mut Review<'_>) {
    let (target, driver) = (review.subject.target, review.subject.driver());
    // A declared `pause` speaks for itself.
    if !review.declares::<Pause>() && review.other::<Pause>().is_some_and(|own| own.is_on()) {
        match driver {
            Driver::Mlx5 | Driver::Ice if live.pfc != after.pfc => {
                review.note("the driver turns global pause off")
            }
            _ => review.object("pfc", Pause::beside_pfc(target)),
        }
    }
    if driver == Driver::Bnxt && after.pfc.as_ref().is_some_and(|own| !after.isolates(own)) {
        let message = format!(
            "{target} pauses whole traffic classes, and its PFC priorities share theirs with others"
        );
        let hint = "give them classes of their own, with `ets` or `classes`";
        review.object("pfc", Finding::warning(Code::PfcClassShared, message).hint(hint));
    }
}

/// The kernel does not show that it negotiates for an interface.
pub fn warn_of_lldpad(wanted: &Wanted<'_>) -> Option<Finding> {
    let (targets, keys): (Vec<_>, Vec<_>) = wanted.having(Dcb::KEY).unzip();
    let message =
        format!("lldpad runs, and may overwrite the DCB settings of {}", text::list(targets));
    let hint = "run `systemctl mask --now lldpad.service lldpad.socket`, unless it leaves these interfaces alone";
    Some(Finding::warning(Code::DcbxOwned, message).hint(hint).at((*keys.first()?).clone()))
}
