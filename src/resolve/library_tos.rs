//! The ToS that NCCL and UCX set themselves, which must be that of their devices.

use std::collections::BTreeMap;

use super::Resolver;
use super::device_lists::Port;
use crate::catalog::select::{Origin, PickedDevice};
use crate::model::{Code, DeviceName, Finding, KeyPath, Kind, Seen, Target, scalar, text};

pub(super) struct Library<'a> {
    pub kind: Kind,
    /// The name of its setting for the ToS.
    pub variable: &'static str,
    pub declared: BTreeMap<&'a str, &'a str>,
    /// Whether it takes the ToS of devices that are not `lossless` too.
    pub follows_any: bool,
    pub differs: Code,
}

impl Library<'_> {
    fn place(&self) -> String {
        format!("{} under `{}.settings`", self.variable, self.kind.name())
    }
}

impl Resolver<'_, '_> {
    /// The setting to add, if any.
    pub(super) fn library_tos(
        &self,
        library: &Library<'_>,
        ports: &[Port],
    ) -> Result<Option<(&'static str, String)>, Finding> {
        let lossless =
            ports.iter().filter_map(|(own, _)| self.desired.lossless.get_key_value(&own.name));
        let Some(declared) = library.declared.get(library.variable) else {
            let follows = library.follows_any || lossless.count() > 0;
            let tos = if follows { self.common_tos(library, ports)? } else { None };
            return Ok(tos.map(|tos| (library.variable, tos.to_string())));
        };
        // Among devices that differ, it can agree with only some.
        let agrees = lossless
            .clone()
            .any(|(_, own)| scalar::integer(declared) == Ok(own.value.tos().into()));
        let Some((name, marking)) = lossless.into_iter().find(|_| !agrees) else { return Ok(None) };
        let message = format!(
            "`lossless` of {name} needs {} to be {}, but it is declared as {}",
            library.variable,
            marking.value.tos(),
            text::shorten(declared)
        );
        let key = KeyPath::new(library.kind.name()).join("settings").join(library.variable);
        let finding = Finding::blocker(Code::Conflict, message).at(key).at(marking.key.clone());
        Err(finding.hint(format!("remove {}; it then follows `lossless`", library.variable)))
    }

    /// That of the RoCE ports, as the plan leaves it. None if it is the libraries' own, 0.
    fn common_tos(&self, library: &Library<'_>, ports: &[Port]) -> Result<Option<u64>, Finding> {
        let mut by_tos: BTreeMap<u64, Vec<&DeviceName>> = BTreeMap::new();
        for (PickedDevice { name, origin, .. }, number) in ports {
            // A new device may replace one of its name.
            let (present, binding) = match (self.desired.devices.creations.get(name), origin) {
                (Some(new), _) => (None, Some(&new.value)),
                (None, Origin::Present(name)) => (Some(name), None),
                (None, Origin::Declared(own)) => (Some(name), Some(own)),
            };
            let device = present.and_then(|own| self.snapshot.topology.devices.get(own));
            let is_roce = match (device, binding) {
                (Some(own), _) => own.ports.get(number).is_some_and(|port| own.is_roce(port)),
                (_, Some(own)) => !own.foreseen().is_iwarp(),
                _ => false,
            };
            let declared =
                self.desired.settings.declared(&Target::Port(name.clone(), *number), "roce", "tos");
            let live = present.map_or(Seen::Absent, |own| {
                self.snapshot.readings.get(&Target::Port(own.clone(), *number), "roce")
            });
            let tos = match (declared, live) {
                _ if !is_roce => continue,
                (Some(declared), _) => declared.value.as_u64(),
                (_, Seen::Unknown(reason)) => {
                    let hint = format!("declare `roce.tos` for it, or {}", library.place());
                    return Err(
                        Finding::unobserved(format!("the ToS of {name}"), &reason).hint(hint)
                    );
                }
                (_, live) => live.ok().and_then(|own| own.value.get("tos")?.as_u64()),
            };
            by_tos.entry(tos.unwrap_or(0)).or_default().push(name);
        }
        if by_tos.len() > 1 {
            let groups =
                by_tos.iter().map(|(tos, names)| format!("{tos} on {}", text::list(names)));
            let message = format!(
                "{} has one ToS for all devices, and theirs differ: {}",
                library.kind.name().to_uppercase(),
                Vec::from_iter(groups).join("; ")
            );
            let hint = format!("give them one `roce.tos`, or declare {}", library.place());
            return Err(Finding::blocker(library.differs, message).hint(hint));
        }
        Ok(by_tos.into_keys().find(|&tos| tos != 0))
    }
}
