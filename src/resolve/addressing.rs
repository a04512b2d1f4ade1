//! The addresses, routes and tables that each entry gives to each of its interfaces.

use std::collections::{BTreeMap, BTreeSet};
use std::net::IpAddr;

use ipnet::IpNet;

use super::Resolver;
use crate::catalog::select::Picks;
use crate::model::{
    Code, Declared, Finding, InterfaceName, IpVersion, KeyPath, Kind, RT_TABLE_MAIN, Severity,
    is_link_local,
};
use crate::resources::interfaces::{
    AddressSpec, HostFrom, InterfaceSpec, SourceTable, WantedInterface,
};

/// An entry's key, the entry, and its interfaces.
pub(super) type Picked<'a> = (KeyPath, &'a InterfaceSpec, Picks<InterfaceName>);

impl Resolver<'_, '_> {
    pub(super) fn resolve_addressing(&mut self, entries: &[Picked<'_>]) {
        let mut computed = BTreeSet::new();
        // `host-from` may name an interface whose own address is declared.
        for is_derived in [false, true] {
            for (key, entry, picks) in entries {
                let list = key.join("addresses");
                for (place, address) in entry.addresses.iter().enumerate() {
                    if matches!(address, AddressSpec::Derived(_)) == is_derived {
                        let key = list.join(place);
                        self.resolve_address(address, &key, picks);
                        computed.extend((is_derived || address.has_index()).then_some(key));
                    }
                }
                if !is_derived {
                    picks
                        .members
                        .iter()
                        .for_each(|(name, index)| self.resolve_routing(name, *index, key, entry));
                }
            }
        }
        self.check_shared_addresses(&computed);
        self.check_shared_tables();
    }

    fn resolve_address(
        &mut self,
        address: &AddressSpec,
        key: &KeyPath,
        picks: &Picks<InterfaceName>,
    ) {
        let is_ambiguous = picks.members.len() > 1 && !address.has_index();
        if is_ambiguous
            && !self.draft.findings.last().is_some_and(|own| {
                own.code == Code::AmbiguousMatch
                    && own.keys.first().map(KeyPath::entry) == Some(key.entry())
            })
        {
            let entry = key.entry();
            let finding =
                Self::ambiguous(entry.join("addresses"), picks.objects(), "its addresses")
                    .on(Kind::Interface.id(entry.keys().last().unwrap_or_default()));
            self.draft.add_finding(
                finding.hint(
                    "put `{index}` in the address, or give each interface an entry of its own",
                ),
            );
        }
        for (name, index) in &picks.members {
            let network = match address {
                _ if is_ambiguous => None,
                AddressSpec::Typed(own) => own
                    .at(*index)
                    .map(|own| own.map(|own| own.0).map_err(|own| own.at(key.clone()))),
                AddressSpec::Derived(own) => self.derive(own, name, *index, key),
            };
            let Some(network) = self.known(name, network) else { continue };
            let (address, wanted) = (Declared::new(network, key.clone()), self.wanted(name));
            match wanted.addresses.in_place_of(network).cloned() {
                Some(other) => self.draft.findings.extend(address.claim(
                    &mut Some(other),
                    "address",
                    Kind::Interface.id(name),
                )),
                None => wanted.addresses.push(address),
            }
        }
    }

    /// None if it cannot be told yet, and a finding says why.
    fn derive(
        &mut self,
        own: &HostFrom,
        name: &InterfaceName,
        index: Option<usize>,
        key: &KeyPath,
    ) -> Option<Result<IpNet, Finding>> {
        let network = match own.network.at(index)? {
            Ok(network) => network,
            Err(finding) => return Some(Err(finding.at(key.join("network")))),
        };
        let (source, version, key) =
            (&own.host_from, IpVersion::of(network.0.addr()), key.join("host-from"));
        let found = self
            .snapshot
            .topology
            .interface(source)
            .filter(|(own, _)| self.stays(Kind::Interface, own));
        let Some((source, interface)) = found else {
            let is_deferred =
                self.defer(&key, Kind::Interface.id(name), (Kind::Interface, Some(source)));
            return (!is_deferred).then(|| Err(self.missing_interface(source).at(key)));
        };
        let present = match interface.addresses.known() {
            Ok(present) => present,
            Err(reason) => {
                return Some(Err(Finding::unobserved(
                    format!("the list of addresses of {source}"),
                    reason,
                )
                .at(key)));
            }
        };
        let wanted = self.desired.interfaces.get(source);
        let stays = present
            .iter()
            .filter(|own| own.scope.is_none() && !wanted.is_some_and(|wanted| wanted.removes(own)));
        let mut hosts: Vec<_> = stays.map(|own| own.network.addr()).collect();
        // The kernel lists the newest IPv6 address first, and that may be a temporary one.
        if version == IpVersion::V6 {
            hosts.reverse();
        }
        hosts.extend(
            wanted.into_iter().flat_map(|own| own.addresses.iter()).map(|own| own.value.addr()),
        );
        let is_global = |own: &IpAddr| !is_link_local(*own) && !own.is_loopback();
        let derived = hosts
            .into_iter()
            .filter(is_global)
            .find_map(|host| Some((host, network.with_host(host)?)));
        let is_edge = |own: IpNet| {
            own.prefix_len() + 1 < own.max_prefix_len()
                && (own.addr() == own.network()
                    || (own.addr().is_ipv4() && own.addr() == own.broadcast()))
        };
        Some(match derived {
            _ if source == name => Err(Finding::blocker(
                Code::InvalidValue,
                format!("{name} cannot take its address from itself"),
            )
            .hint("name an interface that this entry does not match")
            .at(key)),
            Some((host, address)) if is_edge(address) => {
                let message = format!(
                    "{host} of {source} gives {address}, which is the network or broadcast address"
                );
                Err(Finding::blocker(Code::InvalidValue, message)
                    .hint("choose a network with a shorter prefix")
                    .at(key))
            }
            Some((_, address)) => Ok(address),
            None => Err(Finding::blocker(
                Code::AddressMissing,
                format!("{source} has no global {version} address for `host-from`"),
            )
            .hint("give it one, name another interface, or wait for it with --wait")
            .at(key)),
        })
    }

    fn resolve_routing(
        &mut self,
        name: &InterfaceName,
        index: Option<usize>,
        key: &KeyPath,
        entry: &InterfaceSpec,
    ) {
        let resource = || Kind::Interface.id(name);
        if let Some(others) = entry.other_addresses {
            let slot = &mut self.wanted(name).other_addresses;
            let conflict = Declared::new(others, key.join("other-addresses")).claim(
                slot,
                "other addresses",
                resource(),
            );
            self.draft.findings.extend(conflict);
        }
        let mut table = RT_TABLE_MAIN;
        if let Some(source) = &entry.source_routing {
            let key = key.join("source-routing").join("table");
            let own = source.table.at(index).map(|own| {
                own.and_then(|own| own.for_one_interface()).map_err(|own| own.at(key.clone()))
            });
            let Some(own) = self.known(name, own) else { return };
            let declared =
                Declared::new(SourceTable { table: own, priority: source.priority }, key);
            let conflict =
                declared.claim(&mut self.wanted(name).source_routing, "source routing", resource());
            self.draft.findings.extend(conflict);
            table = own;
        }
        for (place, route) in entry.routes.iter().enumerate() {
            let key = key.join("routes").join(place);
            if let Some(route) = self.known(name, route.at(index, table, &key)) {
                self.wanted(name).routes.push(Declared::new(route, key));
            }
        }
    }

    /// Without a value, nothing of the interface's may be taken for left over.
    fn known<T>(&mut self, name: &InterfaceName, value: Option<Result<T, Finding>>) -> Option<T> {
        let finding = match value {
            Some(Ok(value)) => return Some(value),
            other => other.and_then(Result::err),
        };
        self.wanted(name).is_incomplete = true;
        // One cause may hold for each interface of an entry.
        let label =
            finding.as_ref().and_then(|own| own.keys.first()?.keys().nth(1)).unwrap_or(name);
        let finding = finding.clone().map(|own| own.on(Kind::Interface.id(label)));
        finding.into_iter().for_each(|own| self.draft.findings.push_once(own));
        None
    }

    fn wanted(&mut self, name: &InterfaceName) -> &mut WantedInterface {
        self.desired.interfaces.entry(name.clone()).or_default()
    }

    /// The kernel allows it. But a GID then stands for two ports, and peers reach only one. Only
    /// where nobody typed it twice, or a rule must choose between the two, is that refused.
    fn check_shared_addresses(&mut self, computed: &BTreeSet<KeyPath>) {
        let mut holders = BTreeMap::new();
        for (name, wanted) in &self.desired.interfaces {
            for declared in wanted.addresses.iter().filter(|own| !is_link_local(own.value.addr())) {
                let (address, is_rail) = (
                    declared.value.addr(),
                    wanted.source_routing.is_some() || computed.contains(&declared.key),
                );
                let (first, key, is_first_a_rail) =
                    *holders.entry(address).or_insert((name, &declared.key, is_rail));
                if first != name {
                    let severity = if is_rail || is_first_a_rail {
                        Severity::Blocker
                    } else {
                        Severity::Warning
                    };
                    let message = format!("{address} is declared on both {first} and {name}");
                    let finding = Finding::new(severity, Code::DuplicateAddress, message)
                        .hint("give each interface an address of its own");
                    self.draft.add_finding(
                        finding
                            .on(Kind::Interface.id(name))
                            .at(declared.key.clone())
                            .at(key.clone()),
                    );
                }
            }
        }
    }

    fn check_shared_tables(&mut self) {
        let mut holders = BTreeMap::new();
        for (name, wanted) in &mut self.desired.interfaces {
            let Some(Declared { value: SourceTable { table, .. }, key, .. }) =
                wanted.source_routing.clone()
            else {
                continue;
            };
            let (first, first_key) = holders.entry(table).or_insert((name, key.clone())).clone();
            if first != name {
                let finding = Finding::blocker(
                    Code::Conflict,
                    format!("table {table} is declared for both {first} and {name}"),
                )
                .hint("give each a table of its own, as with `table: \"{index+101}\"`");
                self.draft.add_finding(finding.on(Kind::Interface.id(name)).at(key).at(first_key));
                wanted.is_incomplete = true;
            }
        }
    }
}
