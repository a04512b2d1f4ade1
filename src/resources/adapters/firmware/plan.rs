//! Planning firmware settings, against the values of the next boot.

use super::{Card, Name, SetFirmware, Value, value};
use crate::model::{Code, Declared, Finding, KeyPath, Kind, PciAddress, Step, Verb, text};
use crate::resources::adapters::Changes;
use crate::resources::adapters::plan::Slots;
use crate::sys::mstconfig::{Row, Table};

/// What a card has once its declared settings are live.
#[derive(Debug)]
pub struct AfterReboot {
    pub card: PciAddress,
    /// How many virtual functions each port can have, where a declared setting decides that.
    pub most_vfs: Option<Declared<u16>>,
    /// Whether that is not so yet.
    pub changes_vfs: bool,
    /// The setting that gives it other interfaces.
    pub link_type: Option<KeyPath>,
}

impl AfterReboot {
    pub(in crate::resources::adapters) fn of(
        address: &PciAddress,
        wanted: &Slots<Name, Value>,
        card: &Card,
    ) -> Self {
        let mut after =
            Self { card: address.clone(), most_vfs: None, changes_vfs: false, link_type: None };
        let Card::Read { table, .. } = card else { return after };
        let next = |name: &str| value::number(&table.get(name)?.next_boot);
        let (mut is_enabled, mut count, mut key) = (next("SRIOV_EN"), next("NUM_OF_VFS"), None);
        for (name, declared) in declared(wanted) {
            let Some(row) = table.get(&name) else { continue };
            let argument = declared.value.argument_like(&row.next_boot);
            let changes = !value::is(&argument, row.current.as_ref().unwrap_or(&row.next_boot));
            match name.as_str() {
                "SRIOV_EN" => is_enabled = value::number(&argument),
                "NUM_OF_VFS" => count = value::number(&argument),
                _ => {
                    if changes && name.starts_with("LINK_TYPE") {
                        after.link_type = Some(declared.key.clone());
                    }
                    continue;
                }
            }
            after.changes_vfs |= changes;
            key = key.or(Some(declared.key.clone()));
        }
        let most = count
            .map(|own| if is_enabled == Some(0) { 0 } else { own.try_into().unwrap_or(u16::MAX) });
        Self { most_vfs: most.zip(key).map(|(most, key)| Declared::new(most, key)), ..after }
    }
}

fn declared(wanted: &Slots<Name, Value>) -> impl Iterator<Item = (String, &Declared<Value>)> {
    wanted.iter().filter_map(|(name, own)| Some((name.to_string(), own.as_ref()?)))
}

/// `function` declares them, and `address` is that of its card's first function.
pub(in crate::resources::adapters) fn plan<Op: From<SetFirmware>>(
    (function, address): (&PciAddress, &PciAddress),
    wanted: &Slots<Name, Value>,
    card: Option<&Card>,
    changes: &mut Changes<Op>,
) {
    let (resource, mut differing, mut pending) =
        (Kind::Adapter.id(function), Vec::new(), Vec::new());
    for (name, declared) in declared(wanted) {
        let row = match row(address, &name, card) {
            Ok(row) => row,
            Err(finding) => {
                let is_told =
                    changes.findings.last().is_some_and(|own| own.message == finding.message);
                changes.findings.extend(
                    (!is_told).then(|| finding.on(resource.clone()).at(declared.key.clone())),
                );
                continue;
            }
        };
        let argument = declared.value.argument_like(&row.next_boot);
        if value::is(&argument, &row.next_boot) {
            let current = row.current.as_ref().filter(|own| **own != row.next_boot);
            pending
                .extend(current.map(|own| (format!("{name} {own} → {}", row.next_boot), declared)));
        } else if row.is_read_only {
            let message = format!("{name} of {address} is read-only, and is {}", row.next_boot);
            let finding = Finding::blocker(Code::FirmwareReadOnly, message)
                .hint("declare that value, or remove the key");
            changes.findings.push(finding.on(resource.clone()).at(declared.key.clone()));
        } else if let Some(expected) = value::misfit(&argument, &row.next_boot) {
            let finding = Finding::blocker(
                Code::SettingOutOfRange,
                format!("{name} of {address} cannot be {}", declared.value),
            );
            changes.findings.push(
                finding
                    .on(resource.clone())
                    .at(declared.key.clone())
                    .hint(format!("it takes {expected}")),
            );
        } else {
            differing.push((name, argument, declared, row));
        }
    }
    if let Some((_, first)) = pending.first() {
        let message = format!(
            "the firmware of {address} waits for a reboot: {}",
            text::list(pending.iter().map(|own| &own.0))
        );
        let finding = Finding::pending(Code::FirmwarePending, message)
            .on(resource.clone())
            .at(first.key.clone());
        changes
            .findings
            .push(finding.hint("reboot the host; some cards need a power cycle").needing_reboot());
    }
    let Some((_, _, first, _)) = differing.first() else { return };
    let values =
        differing.iter().map(|(name, argument, ..)| (name.clone(), argument.clone())).collect();
    let mut step =
        Step::new(Verb::Update, resource, SetFirmware { address: address.clone(), values })
            .entry(&first.key);
    for (name, _, declared, row) in &differing {
        step = step.change(&format!("firmware.{name}"), &row.next_boot, declared.value.to_string());
    }
    changes.first.push(step.note("for the whole card, from the next boot on"));
}

fn row<'a>(address: &PciAddress, name: &str, card: Option<&'a Card>) -> Result<&'a Row, Finding> {
    let unknown = |reason: &str| {
        Finding::unobserved(format!("the firmware configuration of {address}"), reason)
    };
    let unreadable = |failure: &crate::model::Failure| {
        let finding = Finding::failed(
            Code::FirmwareUnreadable,
            failure.clone().or_hint("only NVIDIA (Mellanox) adapters have such settings"),
        );
        Finding {
            message: format!("cannot read the firmware settings of {address}: {}", finding.message),
            ..finding
        }
    };
    let lacking = |table: &Table| {
        let nearest = text::nearest(name, table.keys().map(String::as_str));
        let suggestion = nearest.map(|own| format!("did you mean {own}? ")).unwrap_or_default();
        Finding::blocker(
            Code::FirmwareKeyUnknown,
            format!("the firmware of {address} has no {name}"),
        )
        .hint(format!("{suggestion}`mstconfig -d {address} query` lists what it has"))
    };
    match card {
        None => Err(unknown("it was not observed")),
        Some(Card::Unknown(reason)) => Err(unknown(reason)),
        Some(Card::Failed(failure)) => Err(unreadable(failure)),
        Some(Card::Read { table, refused }) => match (table.get(name), refused.get(name)) {
            (Some(row), _) if row.next_boot.starts_with("Array[") => {
                let finding =
                    Finding::blocker(Code::FirmwareKeyUnknown, format!("{name} is an array"));
                Err(finding.hint(format!(
                    "name one item of it, such as {name}[0]; it is {}",
                    row.next_boot
                )))
            }
            (Some(row), _) => Ok(row),
            // Only a refusal in the program's own words has no hint.
            (None, Some(failure)) if failure.hint.is_some() => Err(unreadable(failure)),
            (None, None) if name.contains('[') => Err(unknown("it was not observed")),
            (None, _) => Err(lacking(table)),
        },
    }
}
