//! Enhanced transmission selection: how traffic classes share the link.

use std::collections::BTreeMap;

use strum::VariantArray;

use super::{Class, Dcb};
use crate::settings::{AtMost, Driver, NumberOr, Priority};
use crate::sys::netlink::dcb::{
    Ets, IEEE_8021QAZ_TSA_CB_SHAPER, IEEE_8021QAZ_TSA_ETS, IEEE_8021QAZ_TSA_STRICT,
    IEEE_8021QAZ_TSA_VENDOR,
};

pub type Share = NumberOr<Scheduling, 100>;

/// The ways in which a class is served without a share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray, strum::Display)]
#[strum(serialize_all = "kebab-case")]
#[repr(u8)]
pub enum Scheduling {
    Strict = IEEE_8021QAZ_TSA_STRICT,
    Cbs = IEEE_8021QAZ_TSA_CB_SHAPER,
    Vendor = IEEE_8021QAZ_TSA_VENDOR,
}

pub(super) fn classes(ets: &Ets) -> BTreeMap<Priority, Class> {
    Priority::all()
        .zip(ets.prio_tc)
        .filter_map(|(own, class)| Some((own, i64::from(class).try_into().ok()?)))
        .collect()
}

pub(super) fn shares(ets: &Ets) -> BTreeMap<Class, Share> {
    let share = |(class, (tsa, percent)): (Class, (u8, u8))| match tsa {
        IEEE_8021QAZ_TSA_ETS => Some((class, Share::Number(percent.min(100).into()))),
        _ => {
            Some((class, Share::Word(*Scheduling::VARIANTS.iter().find(|&&own| own as u8 == tsa)?)))
        }
    };
    let mut all: BTreeMap<_, _> =
        Class::all().zip(ets.tc_tsa.into_iter().zip(ets.tc_tx_bw)).filter_map(share).collect();
    // When one class has it all, mlx5 shows those with nothing as splitting a second 100.
    if total(&all) == 200 && all.values().filter(|&&own| own == Share::Number(100)).count() == 1 {
        let others = all.values_mut().filter(|own| own.number().is_some_and(|own| own < 100));
        others.for_each(|own| *own = Share::Number(0));
    }
    all
}

pub(super) fn total(shares: &BTreeMap<Class, Share>) -> u32 {
    shares.values().filter_map(|own| own.number()).sum()
}

/// The kernel's structure with these fields.
pub(super) fn with(mut ets: Ets, changed: &Dcb) -> Ets {
    let mut all = shares(&ets);
    all.extend(&changed.ets);
    for (class, (tsa, percent)) in Class::all().zip(ets.tc_tsa.iter_mut().zip(&mut ets.tc_tx_bw)) {
        match all.get(&class) {
            Some(&Share::Number(share)) => (*tsa, *percent) = (IEEE_8021QAZ_TSA_ETS, share as u8),
            Some(&Share::Word(way)) => (*tsa, *percent) = (way as u8, 0),
            None => {}
        }
    }
    for (priority, class) in Priority::all().zip(&mut ets.prio_tc) {
        *class = changed.classes.get(&priority).map_or(*class, |own| own.0);
    }
    ets.willing = changed.willing.unwrap_or(ets.willing);
    ets
}

/// Without `classes`, each listed priority has the class of its own number, and the others join
/// the first one that has a share. ice allows no class without a priority, so there they keep
/// their own, with no share.
pub(super) fn complete(dcb: &mut Dcb, driver: Driver) {
    let first =
        dcb.ets.iter().find(|(_, own)| own.number().is_some()).or(dcb.ets.first_key_value());
    let Some((&first, _)) = first.filter(|_| dcb.classes.is_empty()) else { return };
    let unused =
        if driver == Driver::Ice { Share::Number(0) } else { Share::Word(Scheduling::Strict) };
    for own in Priority::all() {
        dcb.classes.insert(
            own,
            if driver == Driver::Ice || dcb.ets.contains_key(&own) { own } else { first },
        );
        dcb.ets.entry(own).or_insert(unused);
    }
}

/// As the drivers start: one class for all, mlx5's `vendor`, or ice's DSCP mode.
pub(super) fn is_as_new(dcb: &Dcb) -> bool {
    let mut shares = dcb.ets.iter();
    dcb.classes.values().all(|&own| own == AtMost(0))
        || dcb.ets.values().all(|&own| own == Share::Word(Scheduling::Vendor))
        || (dcb.classes.iter().all(|(priority, class)| priority == class)
            && shares.all(|(class, &own)| own == Share::Number(if class.0 == 0 { 100 } else { 0 })))
}
