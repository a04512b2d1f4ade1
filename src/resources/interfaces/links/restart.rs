//! Changes that take a link down and up again, and so would lose what it has.

use std::time::Duration;

use crate::model::{
    self, Failure, Interface, InterfaceName, Key, Moves, SysctlName, Verification, While,
};
use crate::resources::interfaces::{Operation, Recorder, Restore};
use crate::sys::netlink::carrier;
use crate::sys::netlink::link::{self, Link};
use crate::sys::{Host, clock};

/// A route may need an IPv6 address that is still being checked for duplicates.
const RETURN: Duration = Duration::from_secs(5);

/// A value that the link has before it goes down.
struct Kept(Box<dyn model::Operation<Host>>);

impl From<Operation> for Kept {
    fn from(operation: Operation) -> Self {
        Self(Box::new(operation))
    }
}

impl From<Restore> for Kept {
    fn from(operation: Restore) -> Self {
        Self(Box::new(operation))
    }
}

/// On a kernel that renames only a link that is down.
pub fn renaming(host: &Host, index: u32, to: &InterfaceName) -> Result<(), Failure> {
    let from = host.route(|socket| link::at_index(socket, index))?.name;
    keeping_state(host, &from, || {
        host.route(|socket| {
            link::set(socket, &from, None, Some(false))?;
            link::rename(socket, index, to)
        })?;
        Ok(Moves::of_names([(&from, to)]))
    })
}

/// After the change, the link and its VLANs get back their states, addresses, routes and
/// neighbours. If this fails half way, the journal has them too.
pub fn keeping_state(
    host: &Host,
    name: &InterfaceName,
    change: impl FnOnce() -> Result<Moves, Failure>,
) -> Result<(), Failure> {
    let links = host.route(link::list)?;
    let names: Vec<_> = with_followers(&links, name).into_iter().map(|own| &own.name).collect();
    let (mut kept, mut recorder) = (Vec::<Kept>::new(), Recorder::default());
    for key in [Key::State, Key::Addresses, Key::Routes, Key::Neighbours] {
        for &name in &names {
            kept.extend(recorder.record(host, name, &key(name.clone()))?);
        }
    }
    let ipv6_mtu = |name: &InterfaceName| SysctlName::ipv6(name, "mtu").path();
    let ipv6_mtus = Vec::from_iter(names.iter().map(|name| host.attribute(ipv6_mtu(name)).ok()));

    let moves = change()?;
    for Kept(mut value) in kept {
        value.follow(&moves);
        let mut outcome = Ok(());
        clock::wait_while(RETURN, || {
            outcome = value.verify(host).and_then(|found| match found {
                Verification::Differs(_) => value.run(host),
                _ => Ok(()),
            });
            outcome.is_err()
        });
        outcome.cannot(&value)?;
    }
    // The kernel overwrites them as it acts on the carrier.
    for (name, before) in names.iter().map(|name| moves.name_of(name)).zip(ipv6_mtus) {
        carrier::settle(host, &name);
        if let Some(before) =
            before.filter(|own| host.attribute(ipv6_mtu(&name)).get() != Some(own))
        {
            host.set_attribute(ipv6_mtu(&name), &before)?;
        }
    }
    Ok(())
}

/// A link, and then those that go down with it.
fn with_followers<'a>(links: &'a [Link], name: &InterfaceName) -> Vec<&'a Link> {
    let mut found: Vec<_> = links.iter().filter(|own| own.name == *name).collect();
    let mut next = 0;
    while let Some(lower) = found.get(next).map(|own| own.index) {
        let above =
            links.iter().filter(|own| own.lower == Some(lower) && own.lower_namespace.is_none());
        found
            .extend(above.filter(|own| {
                own.interface.kind.as_deref().is_some_and(Interface::follows_parent)
            }));
        next += 1;
    }
    found
}
