//! The VLANs and IPoIB partitions that are to come or go.

use std::collections::{BTreeMap, BTreeSet};

use nix::libc::ARPHRD_ETHER;

use super::Settler;
use crate::catalog::select::key;
use crate::model::{
    Code, Declared, Effect, Finding, InterfaceName, KeyPath, Kind, Owner, Severity, Sublink, Tag,
    text,
};
use crate::resources::common::indexed::refused_at;
use crate::resources::interfaces::links::Deletion;
use crate::resources::interfaces::{InterfaceSpec, State, ownership};

type Owners<'a> = BTreeMap<InterfaceName, &'a Owner>;
type Declarations = BTreeMap<InterfaceName, Option<Declared<Sublink>>>;

impl Settler<'_> {
    pub(super) fn settle_sublinks(&mut self) {
        let owners = ownership::of_links(self.circumstances.owned, self.host.topology());
        self.delete_absent(&owners);
        let (mut declared, mut findings) = (Declarations::new(), Vec::new());
        // A link may stand on one that the pass before has made.
        for _ in 0..8 {
            let created = self.links.changes.creations.len();
            (declared, findings) = self.declarations();
            for (name, link) in
                declared.iter().filter_map(|(name, link)| Some((name, link.as_ref()?)))
            {
                findings.extend(
                    self.create(name, link, &owners)
                        .err()
                        .map(|own| own.on(Kind::Interface.id(name))),
                );
            }
            if self.links.changes.creations.len() == created {
                break;
            }
        }
        self.links.findings.extend(findings);
        self.delete_undeclared(&declared, &owners);
        self.check_tags();
    }

    fn delete_absent(&mut self, owners: &Owners<'_>) {
        let absent =
            self.spec.interfaces.iter().filter(|(_, entry)| entry.state == Some(State::Absent));
        let mut picked = self.select(|host| {
            let of_entry = |(label, _): (&String, _)| {
                let key = key((Kind::Interface, label));
                host.interfaces(label).members.into_iter().map(move |(name, _)| (name, key.clone()))
            };
            Vec::from_iter(absent.flat_map(of_entry))
        });
        self.sort_uppers_first(&mut picked);
        for (name, key) in picked {
            if let Err(finding) = self.delete(&name, Some(&key), None, owners) {
                self.links
                    .findings
                    .push(finding.on(Kind::Interface.id(&name)).at(key.join("state")));
            }
        }
    }

    fn declarations(&self) -> (Declarations, Vec<Finding>) {
        let entries = self.spec.interface_entries().filter(|(.., entry)| entry.link_type.is_some());
        let picked =
            self.select(|host| Vec::from_iter(entries.map(|own| (host.parents(own.0), own))));
        let (mut declared, mut findings) = (Declarations::new(), Vec::new());
        for (parents, (label, key, entry)) in picked {
            if parents.members.len() > 1 && !entry.names_each() {
                let message = format!(
                    "{key} has the parents {}, but only one link can have its name",
                    text::list(parents.objects())
                );
                let finding =
                    Finding::blocker(Code::AmbiguousMatch, message).on(Kind::Interface.id(label));
                findings.push(
                    finding
                        .at(key.join("parent"))
                        .hint("add a name such as `name: \"{parent}.100\"`"),
                );
                continue;
            }
            for (parent, index) in parents.members {
                findings.extend(match self.declaration((label, &key, entry), parent, index) {
                    None => None,
                    Some(Ok((name, link))) => {
                        let resource = Kind::Interface.id(&name);
                        Declared::new(link, key.clone()).claim(
                            declared.entry(name).or_default(),
                            "link",
                            resource,
                        )
                    }
                    Some(Err(finding)) => Some(finding.on(Kind::Interface.id(label))),
                });
            }
        }
        (declared, findings)
    }

    /// None if it takes an index, and there is none.
    fn declaration(
        &self,
        (label, key, entry): (&str, &KeyPath, &InterfaceSpec),
        parent: InterfaceName,
        index: Option<usize>,
    ) -> Option<Result<(InterfaceName, Sublink), Finding>> {
        let name = entry.name_at(label, Some(&parent), index)?.map_err(|refusal| {
            let finding = index.map_or_else(
                || Finding::refused_name(&refusal),
                |own| refused_at(Code::InvalidName, own, &refusal),
            );
            Finding { severity: Severity::Blocker, ..finding }.at(key.join("name"))
        });
        let tag = match (&entry.vlan_id, entry.pkey) {
            (Some(id), _) => id
                .at(index)?
                .map(|own| Tag::VlanId(own.0))
                .map_err(|own| own.at(key.join("vlan-id"))),
            (_, pkey) => Ok(Tag::Pkey(pkey?.0)),
        };
        Some(name.and_then(|name| Ok((name, Sublink { parent, tag: tag? }))))
    }

    fn create(
        &mut self,
        name: &InterfaceName,
        wanted: &Declared<Sublink>,
        owners: &Owners<'_>,
    ) -> Result<(), Finding> {
        let (mut wanted, topology) = (wanted.clone(), self.host.topology());
        let (link, key) = (&wanted.value, &wanted.key);
        let taken = |why: String, hint| {
            Finding::blocker(Code::NameTaken, format!("{name} cannot be created as {link}: {why}"))
                .at(key.clone())
                .hint(hint)
        };
        let present = topology.interface(name);
        if present.is_some_and(|(_, own)| own.sublink().as_ref() == Some(link)) {
            return Ok(());
        }
        if let Some((_, own)) =
            present.filter(|(_, own)| own.is_sublink() && own.parent.is_some() && own.tag.is_none())
        {
            let what = format!("the {} of {name}", if own.is("vlan") { "VLAN id" } else { "pkey" });
            return Err(Finding::unobserved(what, "the tree or the snapshot does not hold it")
                .at(key.clone()));
        }
        self.check_parent(name, link).map_err(|own| own.at(key.join("parent")))?;
        if self
            .links
            .changes
            .deletions
            .iter()
            .any(|own| own.name == *name && own.key.as_ref() != Some(key))
        {
            return Err(Finding::blocker(
                Code::Conflict,
                format!("{name} is declared both absent and present"),
            )
            .at(key.clone())
            .hint("remove one, or narrow it"));
        }
        if let Some((holder, own)) = present {
            let is_ours = holder == name && owners.get(name) == Some(&&self.spec.owner());
            match own.sublink() {
                Some(found) if is_ours => {
                    self.delete(name, Some(key), Some(format!("it becomes {link}")), owners)?;
                    wanted.reason = Some(format!("it replaces {found}"));
                }
                Some(found) if holder == name => {
                    return Err(taken(
                        format!("it is {found}, which this config's owner did not create"),
                        "declare it as it is, or delete it first with `state: absent`",
                    ));
                }
                _ => {
                    return Err(taken(
                        "another interface has that name".to_owned(),
                        "choose another name",
                    ));
                }
            }
        }
        self.host.play(&[Effect::AddLink(name.clone(), wanted.value.clone())]);
        self.links.changes.creations.push((name.clone(), wanted));
        Ok(())
    }

    fn check_parent(&self, name: &InterfaceName, link: &Sublink) -> Result<(), Finding> {
        let Some(parent) = self.host.topology().interfaces.get(&link.parent) else { return Ok(()) };
        let is_ipoib =
            parent.ipoib_mode.is_some() || (parent.link_type == Some(32) && !parent.is_bond());
        let (why, hint) = match link.tag {
            _ if link.parent == *name => ("it would be its own parent", "name another parent"),
            Tag::Pkey(_) if !is_ipoib => {
                ("that is not an IPoIB interface", "on Ethernet, use `type: vlan`")
            }
            Tag::Pkey(_) if parent.parent.is_some() => {
                ("that is a partition itself", "name the port's own interface")
            }
            Tag::VlanId(_) if parent.link_type.is_some_and(|own| own != ARPHRD_ETHER) => (
                "that is not an Ethernet interface",
                "on InfiniBand, use `type: ipoib` and a `pkey`",
            ),
            _ => return Ok(()),
        };
        Err(Finding::blocker(
            Code::LinkUnsupported,
            format!("{name} cannot be created as {link}: {why}"),
        )
        .hint(hint))
    }

    fn delete(
        &mut self,
        name: &InterfaceName,
        key: Option<&KeyPath>,
        reason: Option<String>,
        owners: &Owners<'_>,
    ) -> Result<(), Finding> {
        let Some(interface) = self.host.topology().interfaces.get(name) else { return Ok(()) };
        let link = match interface.sublink() {
            Some(link) if interface.is_sublink() => link,
            None if interface.is_sublink() && interface.parent.is_some() => {
                return Err(Finding::unobserved(
                    format!("the tag of {name}"),
                    "the tree or the snapshot does not hold it",
                ));
            }
            _ => {
                let message = format!(
                    "{name} cannot be deleted, as it is not a VLAN or an IPoIB partition of an interface in this namespace"
                );
                return Err(Finding::blocker(Code::LinkUnsupported, message)
                    .hint("declare `state: down`, or narrow the entry"));
            }
        };
        let owner = owners.get(name).map(|&own| own.clone());
        if let Some(other) = owner.as_ref().filter(|&own| *own != self.spec.owner()) {
            let mut finding = Finding::warning(
                Code::OtherOwner,
                format!("{name} was created for the owner {other}"),
            );
            finding.keys.extend(key.cloned());
            self.links.findings.push(
                finding
                    .on(Kind::Interface.id(name))
                    .hint("that owner's next apply may bring it back"),
            );
        }
        self.links.changes.deletions.push(Deletion {
            name: name.clone(),
            link,
            owner,
            key: key.cloned(),
            reason,
        });
        self.host.play(&[Effect::DeleteLink(name.clone())]);
        Ok(())
    }

    /// The owner's links that no entry stands for or builds on.
    fn delete_undeclared(&mut self, declared: &Declarations, owners: &Owners<'_>) {
        let owner = self.spec.owner();
        let mut left: BTreeSet<_> =
            owners.iter().filter(|(_, own)| ***own == owner).map(|(name, _)| name).collect();
        left.retain(|name| {
            self.host.topology().interfaces.contains_key(*name) && !declared.contains_key(*name)
        });
        if left.is_empty() || self.links.findings.iter().any(Finding::stops_apply) {
            return;
        }
        let is_settled = self.select(|host| {
            self.spec.interfaces.iter().all(|(label, entry)| {
                let (own, parents) = (host.interfaces(label), host.parents(label));
                own.objects().chain(parents.objects()).for_each(|name| _ = left.remove(name));
                entry.indexed_field().is_none() || !own.remarks.iter().any(Finding::stops_apply)
            })
        });
        if !is_settled {
            return;
        }
        let mut left: Vec<_> = left.into_iter().map(|name| (name.clone(), ())).collect();
        self.sort_uppers_first(&mut left);
        for (name, ()) in left {
            let finding = match self.circumstances.prune {
                true => self
                    .delete(&name, None, Some("it is no longer declared".to_owned()), owners)
                    .err(),
                false => Some(Finding::undeclared(Kind::Interface.id(&name), &owner)),
            };
            self.links.findings.extend(finding);
        }
    }

    /// A parent has one VLAN of each id.
    fn check_tags(&mut self) {
        let mut vlans = BTreeMap::<_, Vec<_>>::new();
        for (name, own) in self.host.topology().interfaces.iter().filter(|(_, own)| own.is("vlan"))
        {
            vlans.entry(own.sublink()).or_default().push(name);
        }
        for (name, Declared { value: link, key, .. }) in &self.links.changes.creations {
            if let Some(other) =
                vlans.get(&Some(link.clone())).into_iter().flatten().find(|other| **other != name)
            {
                let finding = Finding::blocker(
                    Code::InterfaceTaken,
                    format!("{name} cannot be created, as {other} is {link}"),
                )
                .hint(format!("call the entry {other}; or declare `{other}: {{state: absent}}`"));
                self.links
                    .findings
                    .push(finding.on(Kind::Interface.id(name)).at(key.join("vlan-id")));
            }
        }
    }

    fn sort_uppers_first<T>(&self, links: &mut [(InterfaceName, T)]) {
        links.sort_by_cached_key(|(name, _)| self.host.topology().with_uppers(name).len());
    }
}
