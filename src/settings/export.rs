//! The settings that someone has chosen, as the fields of an entry.

use serde_json::{Map, Value};

use super::fields::{fields, from_fields};
use super::{Definition, Readings, Scope, Subject};
use crate::model::Target;

/// For an interface, or for a device. A setting that differs between ports goes under `ports`.
/// `in_doubt` says whether to state a value that may be the driver's own.
pub fn export(readings: &Readings, subject: Subject<'_>, in_doubt: bool) -> Map<String, Value> {
    let chosen = |setting: &Definition, target: &Target| {
        let value = readings.get(target, setting.key).ok()?.value;
        let subject = Subject { target, ..subject };
        let mut own = fields((setting.exported)(value.clone(), subject));
        // The driver shows these, and would not take them.
        for (field, finding) in (setting.check)(&value, subject) {
            own.retain(|name, _| name != field || !finding.stops_apply());
        }
        (setting.is_chosen(&value, subject).unwrap_or(in_doubt) && !own.is_empty())
            .then(|| from_fields(own))
    };
    let (mut fields, mut of_ports) = (Map::new(), Value::Null);
    if let Some((name, device)) = subject.target.device().zip(subject.device) {
        for setting in Definition::all(Scope::Port) {
            let ports =
                device.ports.keys().map(|&number| (number, Target::Port(name.clone(), number)));
            let able = ports
                .filter(|(_, target)| (setting.obstacle)(Subject { target, ..subject }).is_none());
            let values: Vec<_> =
                able.map(|(number, target)| (number, chosen(setting, &target))).collect();
            match values.as_slice() {
                [(_, first), others @ ..] if others.iter().all(|(_, other)| other == first) => {
                    fields.extend(first.clone().map(|value| (setting.key.to_owned(), value)));
                }
                _ => {
                    for (number, value) in
                        values.into_iter().filter_map(|(number, own)| Some((number, own?)))
                    {
                        of_ports[number.to_string()][setting.key] = value;
                    }
                }
            }
        }
    }
    fields.extend((!of_ports.is_null()).then(|| ("ports".to_owned(), of_ports)));
    for setting in Definition::all(Scope::of(subject.target)) {
        fields.extend(chosen(setting, subject.target).map(|value| (setting.key.to_owned(), value)));
    }
    fields
}
