//! `offload: auto`. Hardware runs before the kernel, so a flow goes there whole or not at all.
//!
//! Its filters are edited in the kernel only. They then move to hardware from the first priority to
//! the last, and leave it from the last to the first, so hardware always holds the start of the flow.

use serde::{Deserialize, Serialize};

use super::sequence;
use crate::model::Failure;
use crate::sys::netlink::Socket;
use crate::sys::steering::{
    Edit, Field, Filter, Hook, Installed, Key, Listing, Mark, Offload, Rule, control,
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Automatic {
    /// The flow would mean something else in hardware, or the interface has none.
    InKernel,
    WhereAllFits,
}

/// In hardware, a rule with an ethertype and no VLAN field matches only untagged frames.
pub fn misses_tagged_frames(rule: &Rule) -> bool {
    let has = |field| rule.matching.term(Key::Outer(field)).is_some();
    has(Field::Ethertype) && !has(Field::VlanId) && !has(Field::VlanPriority)
}

impl Automatic {
    /// Whether hardware holds none of a flow, or may hold all and does.
    pub fn allows(self, listing: &Listing, mark: Mark) -> bool {
        let (mut any, mut all) = (false, true);
        for installed in listing.of(mark) {
            (any, all) = (any || installed.in_hardware, all && installed.in_hardware);
        }
        !any || (all && self == Self::WhereAllFits && !overtakes(listing, mark))
    }
}

/// Whether it is the wanted rule, in the kernel, and perhaps in hardware too.
pub fn serves(installed: &Installed, wanted: &Filter) -> bool {
    let offload = installed.filter.offload;
    offload != Offload::Required && installed.serves_as(&Filter { offload, ..wanted.clone() })
}

/// The wanted filters, with the flags that leave them out of hardware and spare needless edits.
pub fn in_kernel(present: &[Installed], wanted: &[Filter]) -> Vec<Filter> {
    let flag = |(present, wanted): (Option<&Installed>, &Filter)| {
        let kept = present.filter(|own| serves(own, wanted) && !own.in_hardware);
        Filter { offload: kept.map_or(Offload::Never, |own| own.filter.offload), ..wanted.clone() }
    };
    sequence::pair(present, wanted).wanted.into_iter().map(flag).collect()
}

/// Takes a flow out of hardware. Says whether any of it was there.
pub fn withdraw(
    socket: &mut Socket,
    hook: Hook,
    mark: Mark,
    listing: &Listing,
) -> Result<bool, Failure> {
    let own = in_order(listing, mark).into_iter().rev();
    let edits: Vec<_> = own
        .filter(|own| own.in_hardware && own.is_whole())
        .map(|own| flagged(own, Offload::Never))
        .collect();
    let any = !edits.is_empty();
    control::edit(socket, hook, mark, &[edits]).map(|()| any)
}

/// Offers a flow to the driver, one matcher at a time. The kernel hides a refusal, so each is read back.
pub fn attempt(socket: &mut Socket, hook: Hook, mark: Mark) -> Result<(), Failure> {
    let listing = control::filters(socket, hook)?;
    let own = in_order(&listing, mark);
    if overtakes(&listing, mark) {
        return Ok(());
    }
    let mut offered = 0;
    for matcher in own.chunk_by(|one, next| one.filter.rule.slot() == next.filter.rule.slot()) {
        control::edit(
            socket,
            hook,
            mark,
            &[matcher.iter().map(|own| flagged(own, Offload::Auto)).collect()],
        )?;
        offered += matcher.len();
        let now = control::filters(socket, hook)?;
        if now.of(mark).filter(|own| own.in_hardware).count() < offered {
            return withdraw(socket, hook, mark, &now).map(drop);
        }
    }
    Ok(())
}

/// Whether a filter of someone else, which may be in the kernel only, comes before one of the flow's.
fn overtakes(listing: &Listing, mark: Mark) -> bool {
    let last = listing.of(mark).map(|own| own.filter.rule.slot()).filter(|slot| slot.0 == 0).max();
    let others = listing.installed.iter().filter(|own| !mark.owns(own) && !own.in_hardware);
    let foreign = listing.foreign.iter().map(|own| (own.chain, own.priority));
    others.map(|own| own.filter.rule.slot()).chain(foreign).any(|slot| Some(slot) < last)
}

fn in_order(listing: &Listing, mark: Mark) -> Vec<&Installed> {
    let mut own: Vec<_> = listing.of(mark).collect();
    own.sort_by_key(|own| own.filter.rule.slot());
    own
}

fn flagged(installed: &Installed, offload: Offload) -> Edit {
    Edit::Replace(Filter { offload, ..installed.filter.clone() })
}
