//! Listing and changing qdiscs and filters. Listing loads no module.

use std::collections::BTreeMap;

use nix::errno::Errno;
use nix::libc;

use super::constants::*;
use super::reply::{self, Entry};
use super::{Edit, Hook, Listing, Mark, Qdisc, flower};
use crate::model::{Failure, While};
use crate::sys::netlink::{Message, Socket, field, flags};

/// What sits in each ingress slot, by the index of its interface.
pub fn qdiscs(socket: &mut Socket) -> Result<BTreeMap<u32, Qdisc>, Failure> {
    let query = Message::new(RTM_GETQDISC, 0, &[0; flower::HEADER_LENGTH]);
    Ok(socket.dump(&query, reply::parse_qdisc).cannot("list the qdiscs")?.into_iter().collect())
}

/// The indices of the interfaces that someone gave a qdisc. The kernel's defaults have no handle.
pub fn with_chosen_qdiscs(socket: &mut Socket) -> Result<Vec<u32>, Failure> {
    let query = Message::new(RTM_GETQDISC, 0, &[0; flower::HEADER_LENGTH]);
    socket.dump(&query, |body| {
        let [index, handle] = [4, 8].map(|offset| field(body, offset).map(u32::from_ne_bytes));
        index.filter(|_| handle != Some(0))
    })
}

pub fn add_clsact(socket: &mut Socket, index: u32) -> Result<(), Failure> {
    let message = clsact(RTM_NEWQDISC, flags::NLM_F_CREATE | flags::NLM_F_EXCL, index);
    socket.request(&message).cannot("add a clsact qdisc")
}

/// Its filters go with it.
pub fn delete_clsact(socket: &mut Socket, index: u32) -> Result<(), Failure> {
    socket.request(&clsact(RTM_DELQDISC, 0, index)).cannot("delete the clsact qdisc")
}

fn clsact(kind: u16, flags: u16, index: u32) -> Message {
    Message::new(kind, flags, &flower::header(index, TC_H_CLSACT & TC_H_MAJ_MASK, TC_H_CLSACT, 0))
        .string(TCA_KIND, "clsact")
}

/// The hook's qdisc must have its direction.
pub fn filters(socket: &mut Socket, hook: Hook) -> Result<Listing, Failure> {
    let entries = socket.dump(&flower::query(hook), reply::parse_filter);
    let mut listing = Listing::default();
    for entry in entries.cannot("list the filters")? {
        match entry {
            Entry::Installed(installed) => listing.installed.push(installed),
            Entry::Foreign(occupant) => listing.foreign.extend([occupant]),
        }
    }
    Ok(listing)
}

/// Makes the edits in order. No packet sees some of one phase undone and some of the next done.
pub fn edit(
    socket: &mut Socket,
    hook: Hook,
    mark: Mark,
    phases: &[Vec<Edit>],
) -> Result<(), Failure> {
    const REQUESTS_IN_MEMORY: usize = 1024;
    for (number, phase) in phases.iter().filter(|phase| !phase.is_empty()).enumerate() {
        if number > 0 {
            wait_for_packets_under_way();
        }
        // The kernel carries on after an error within a batch, so none spans two priorities.
        let matchers = phase.chunk_by(|a, b| a.filter().rule.slot() == b.filter().rule.slot());
        for edits in matchers.flat_map(|edits| edits.chunks(REQUESTS_IN_MEMORY)) {
            let requests: Vec<_> =
                edits.iter().map(|edit| flower::request(hook, mark, edit)).collect();
            if let Err((index, failure)) = socket.request_all(&requests) {
                return Err(explain(edits.get(index), failure));
            }
        }
    }
    Ok(())
}

fn explain(edit: Option<&Edit>, failure: Failure) -> Failure {
    let Some(edit) = edit else { return failure };
    let verb = match edit {
        Edit::Add(_) => "add",
        Edit::Replace(_) => "replace",
        Edit::Remove(_) => "remove",
    };
    let filter = edit.filter();
    let (table, priority) = filter.rule.slot();
    let message = format!(
        "cannot {verb} the rule {} at priority {priority} of table {table}: {failure}",
        filter.rule.matching
    );
    let needs_hardware = filter.offload == super::Offload::Required && !failure.is(Errno::EPERM);
    let hint =
        needs_hardware.then(|| "if the hardware lacks this rule, use `offload: auto`".into());
    Failure { message, hint, ..failure }
}

/// The kernel classifies under RCU, and this barrier waits for a grace period.
fn wait_for_packets_under_way() {
    // SAFETY: membarrier takes no pointer.
    if unsafe { libc::syscall(libc::SYS_membarrier, libc::MEMBARRIER_CMD_GLOBAL, 0, 0) } != 0 {
        // Kernels with nohz_full refuse it. Classifying a packet takes microseconds.
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
}
