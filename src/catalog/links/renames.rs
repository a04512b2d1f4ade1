//! The final names of interfaces.

use std::collections::BTreeMap;

use super::Settler;
use crate::model::{Code, Declared, Finding, InterfaceName, Kind, Planned, Topology, Usage, text};
use crate::resources::common::indexed::refused_at;

impl Settler<'_> {
    pub(super) fn rename(&mut self) {
        let mut names: BTreeMap<InterfaceName, Option<Declared<InterfaceName>>> = BTreeMap::new();
        let entries = self.spec.interface_entries().filter(|(.., entry)| entry.renames());
        let picked =
            self.select(|host| Vec::from_iter(entries.map(|own| (host.interfaces(own.0), own))));
        for (picks, (label, key, entry)) in picked {
            let key = key.join("name");
            if picks.members.len() > 1 && !entry.names_each() {
                let message = format!(
                    "{} matches {}, but only one can have its name",
                    key.entry(),
                    text::list(picks.objects())
                );
                let finding = Finding::blocker(Code::AmbiguousMatch, message)
                    .on(Kind::Interface.id(label))
                    .at(key);
                self.links
                    .findings
                    .push(finding.hint("narrow the match, or put `{index}` in the name"));
                continue;
            }
            for (present, index) in picks.members {
                let resource = Kind::Interface.id(&present);
                self.links.findings.extend(match entry.name_at(label, None, index) {
                    None => None,
                    Some(Ok(name)) => Declared::new(name, key.clone()).claim(
                        names.entry(present).or_default(),
                        "name",
                        resource,
                    ),
                    Some(Err(refusal)) => Some(
                        refused_at(Code::InvalidName, index.unwrap_or(0), &refusal)
                            .on(resource)
                            .at(key.clone()),
                    ),
                });
            }
        }
        let mut names: BTreeMap<_, _> =
            names.into_iter().filter_map(|(present, name)| Some((present, name?))).collect();
        // One that must keep its name may stand in another's way.
        while let Some((present, finding)) = self.first_clash(&names) {
            names.remove(&present);
            self.links.findings.push(finding);
        }
        names.retain(|present, name| *present != name.value);
        self.links.changes.renames = names;
        if !self.links.changes.renames.is_empty() {
            let mut renamed = Topology::clone(self.host.topology());
            renamed.follow(&self.links.changes.final_names());
            self.host = Planned::new(renamed.into(), Usage::default());
        }
    }

    fn first_clash(
        &self,
        names: &BTreeMap<InterfaceName, Declared<InterfaceName>>,
    ) -> Option<(InterfaceName, Finding)> {
        names.iter().filter(|(present, name)| **present != name.value).find_map(|(present, name)| {
            let to = &name.value;
            let conflict = names.iter().find(|(other, own)| *other != present && own.value == *to);
            let holder = self.host.topology().interface(to).map(|(holder, _)| holder);
            let (why, hint) = match (conflict, holder) {
                (Some((other, _)), _) => (format!("{other} has that name or is to get it"), "give each a name of its own".to_owned()),
                (_, Some(holder)) if holder != to => (
                    format!("that is an alternative name of {holder}"),
                    format!("choose another name, or run `ip link property del dev {holder} altname {to}`"),
                ),
                (_, Some(holder)) if !names.contains_key(holder) => {
                    ("another interface has that name".to_owned(), "rename that one too, or choose another name".to_owned())
                }
                _ => return None,
            };
            let mut finding = Finding::blocker(Code::NameTaken, format!("{present} cannot be named {to}, as {why}"));
            finding.keys.extend([&name.key].into_iter().chain(conflict.map(|(_, own)| &own.key)).cloned());
            Some((present.clone(), finding.on(Kind::Interface.id(present)).hint(hint)))
        })
    }
}
