//! What a driver would refuse of a DCB change, or would not keep.

use std::collections::BTreeSet;

use super::{Class, Dcb, Dcbx, Scheduling, Share, ets};
use crate::model::{Code, Finding, text};
use crate::settings::list::pause::Pause;
use crate::settings::{Driver, Reading, Review, Setting, Wanted};

pub const LLDPAD: &str = "lldpad.service";

pub(super) fn review(
    mut wanted: Dcb,
    reading: Option<&Reading<Dcb>>,
    review: &mut Review<'_>,
) -> Dcb {
    for (dscp, _) in wanted.dscp.iter().filter(|(_, own)| own.0.len() > 1) {
        let finding = Finding::blocker(
            Code::SettingOutOfRange,
            format!("DSCP {dscp} can have only one priority"),
        );
        review.object(format!("dscp.{dscp}"), finding.hint("declare one of them"));
    }
    let Some(Reading { value: live, fixed, .. }) = reading else {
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
    if let Some((field, cause, hint)) = refusal(&wanted, (live, &after), review.subject.driver()) {
        let message = format!("{} {cause}", review.subject.target);
        review.object(field, Finding::blocker(Code::SettingUnsupported, message).hint(hint));
    }
    check_owner(&wanted, (live, &after), review);
    if wanted.has_pfc() {
        check_pfc((live, &after), fixed.as_ref().and_then(|own| own.pfc_cap), review);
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

/// The field that the driver would not take, why, and what to do.
fn refusal(
    wanted: &Dcb,
    (live, after): (&Dcb, &Dcb),
    driver: Driver,
) -> Option<(&'static str, &'static str, &'static str)> {
    let used = BTreeSet::from_iter(after.classes.values().copied());
    let has_gap = !used.iter().copied().eq(Class::all().take(used.len()));
    let moves_a_priority = wanted.classes.iter().any(|(priority, class)| priority != class);
    let has_cbs = wanted.ets.values().any(|&own| own == Share::Word(Scheduling::Cbs));
    Some(match driver {
        Driver::Mlx5 | Driver::Bnxt if wanted.willing == Some(true) => {
            ("willing", "is never willing", "remove the field")
        }
        Driver::Mlx5 | Driver::Bnxt | Driver::Ice if has_cbs => {
            ("ets", "has no `cbs`", "give a percentage, or `strict`")
        }
        Driver::Ice if after.entries() > 0 && moves_a_priority => (
            "classes",
            "keeps each priority in the class of its own number while it maps DSCP",
            "remove `classes`",
        ),
        Driver::Ice if after.entries() == 0 && !wanted.classes.is_empty() && has_gap => {
            ("classes", "allows no gap among its classes", "number them from 0")
        }
        Driver::Ice if live.entries() > 0 && after.dcbx != live.dcbx => (
            "dcbx",
            "keeps its DCBX mode while it maps DSCP",
            "delete the entries in an earlier apply",
        ),
        _ => return None,
    })
}

fn check_owner(wanted: &Dcb, (live, after): (&Dcb, &Dcb), review: &mut Review<'_>) {
    let (target, driver) = (review.subject.target, review.subject.driver());
    let changes = Dcb { dcbx: after.dcbx, ..live.clone() } != *after;
    let is_negotiated = wanted.pfc.is_some() || wanted.has_ets();
    let bond = target.interface().and_then(|name| review.topology().bond_of(name));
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
        (Driver::Bnxt | Driver::Ice, _)
            if live.dcbx != after.dcbx
                && [live.dcbx, after.dcbx].contains(&Some(Dcbx::Firmware)) =>
        {
            let way = if driver == Driver::Ice {
                "the private flag `fw-lldp-agent`"
            } else {
                "the adapter's NVRAM"
            };
            let message = format!("only {way} decides whether the firmware of {target} owns DCBX");
            Finding::blocker(Code::SettingUnsupported, message)
                .hint("change that, and remove `dcbx`")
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

fn check_pfc((live, after): (&Dcb, &Dcb), pfc_cap: Option<u8>, review: &mut Review<'_>) {
    let (target, driver) = (review.subject.target, review.subject.driver());
    let classes = after.pfc.iter().flat_map(|own| &own.0).filter_map(|own| after.classes.get(own));
    let count = BTreeSet::from_iter(classes).len();
    if let Some(most) = pfc_cap.filter(|&most| (1..count).contains(&most.into())) {
        let message =
            format!("{target} cannot have PFC on {count} traffic classes; the maximum is {most}");
        let hint = "declare fewer priorities, or put some in one class with `classes`";
        review.object("pfc", Finding::blocker(Code::SettingOutOfRange, message).hint(hint));
    }
    // A declared `pause` speaks for itself.
    if !review.declares::<Pause>() && review.planned::<Pause>().is_some_and(|own| own.is_on()) {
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
