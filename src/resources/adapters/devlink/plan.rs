//! Planning devlink parameters: one step for each mode of taking effect.

use std::collections::BTreeMap;

use super::operation::{Goal, SetParameters};
use super::{Parameter, Parameters};
use crate::model::{Cmode, Code, Declared, Finding, Kind, Step, Verb, text};
use crate::resources::adapters::Changes;
use crate::resources::adapters::plan::{Slots, Subject};
use crate::resources::common::value::KernelValue;
use crate::sys::netlink::devlink::Value;

/// Each wanted value, with the parameter as it is.
type Values<'a> = BTreeMap<&'a String, (Declared<Value>, &'a Parameter)>;

pub(in crate::resources::adapters) fn plan<Op: From<SetParameters>>(
    subject: &Subject<'_>,
    wanted: &Slots<String, KernelValue>,
    stays_in_switchdev: bool,
    changes: &mut Changes<Op>,
) {
    let Some(first) = wanted.values().flatten().next() else { return };
    let found = match subject.known(&subject.found.parameters, "devlink parameters") {
        Ok(found) => found,
        Err(finding) => return changes.findings.push(finding.at(first.key.clone())),
    };
    let mut values = Values::new();
    for (name, declared) in wanted.iter().filter_map(|(name, own)| Some((name, own.as_ref()?))) {
        match typed(subject, name, &declared.value, found) {
            Ok((value, own)) => _ = values.insert(name, (declared.clone().map(|_| value), own)),
            Err(finding) => changes.findings.push(finding.at(declared.key.clone())),
        }
    }
    for (name, (wanted, own)) in
        values.iter().filter(|(_, (wanted, own))| own.awaits_reboot && own.value == wanted.value)
    {
        let message =
            format!("{name} of {} is {} from the next boot on", subject.address, own.value);
        let finding = Finding::pending(Code::FirmwarePending, message).at(wanted.key.clone());
        changes.findings.push(finding.hint("reboot the host").needing_reboot());
    }
    let is_on = |name: &str| {
        let wanted = values.get(&name.to_owned()).map(|(own, _)| &own.value);
        wanted.or(found.get(name).map(|own| &own.value)) == Some(&Value::Flag(true))
    };
    if subject.adapter.is_driven_by("ice") && is_on("enable_roce") && is_on("enable_iwarp") {
        let finding = Finding::blocker(
            Code::Conflict,
            format!("{} can have RoCE or iWARP, and not both", subject.address),
        );
        return changes.findings.push(
            finding.at(first.key.clone()).hint("declare `enable_iwarp` or `enable_roce` as false"),
        );
    }
    let steering = values
        .get(&"flow_steering_mode".to_owned())
        .filter(|(wanted, own)| wanted.value != own.value);
    if stays_in_switchdev && let Some((wanted, _)) = steering {
        let message =
            format!("flow_steering_mode of {} cannot change in switchdev mode", subject.address);
        let finding = Finding::blocker(Code::SettingUnsupported, message).at(wanted.key.clone());
        return changes.findings.push(finding.hint("apply it with `eswitch: legacy` first"));
    }
    for mode in [Cmode::Driverinit, Cmode::Runtime, Cmode::Permanent] {
        let mut differing = values.clone();
        differing.retain(|_, (wanted, own)| {
            own.mode == mode
                && (own.value != wanted.value || own.live.as_ref() != Some(&wanted.value))
        });
        let Some(key) = differing.values().next().map(|(own, _)| own.key.clone()) else { continue };
        let reloads = mode == Cmode::Driverinit
            && differing.values().any(|(wanted, own)| own.live.as_ref() != Some(&wanted.value));
        match reloads.then(|| objection_to_reload(subject, &values, found)).flatten() {
            Some(finding) => changes.findings.push(finding.at(key)),
            None => changes.first.push(step(subject, mode, &differing, reloads).entry(&key)),
        }
    }
}

fn step<Op: From<SetParameters>>(
    subject: &Subject<'_>,
    mode: Cmode,
    differing: &Values<'_>,
    reloads: bool,
) -> Step<Op> {
    let values =
        differing.iter().map(|(&name, (own, _))| (name.clone(), own.value.clone())).collect();
    let goal = if reloads { Goal::KnownLive } else { Goal::Written };
    let operation = SetParameters {
        address: subject.address.clone(),
        mode,
        values,
        goal,
        is_of_vf: subject.adapter.vf.is_some(),
    };
    let mut step = Step::new(Verb::Update, Kind::Adapter.id(subject.address), operation);
    for (name, (Declared { value: wanted, .. }, own)) in differing {
        let before = own.live.as_ref().filter(|live| *live != wanted).unwrap_or(&own.value);
        let before = if before == wanted { "unknown".into() } else { before.to_json() };
        step = step.change(&format!("devlink.{name}"), before, wanted.to_json());
        if own.value == *wanted && own.live.is_none() {
            step = step.note(format!(
                "{name} reads {wanted}, but only a reload makes sure that it is live"
            ));
        }
    }
    let all = subject.found.parameters.get().into_iter().flatten();
    let unknown =
        Vec::from_iter(all.filter(|(_, own)| reloads && own.live.is_none()).map(|own| own.0));
    let undeclared = Vec::from_iter(unknown.iter().filter(|name| !differing.contains_key(*name)));
    if !undeclared.is_empty() {
        step = step.note(format!(
            "any pending value of these becomes live too: {}",
            text::list(undeclared)
        ));
    }
    if !unknown.is_empty() {
        step.undo_may_miss.push(format!(
            "any value of these that was pending on {} may be live now: {}",
            subject.address,
            text::list(unknown)
        ));
    }
    match mode {
        Cmode::Permanent => step.note("it is live after a reboot"),
        _ if reloads => step.note("the driver is reloaded"),
        _ => step,
    }
}

fn objection_to_reload(
    subject: &Subject<'_>,
    values: &Values<'_>,
    found: &Parameters,
) -> Option<Finding> {
    let Subject { address, topology, .. } = *subject;
    let mut bonds =
        topology.interfaces_at(address, &None).filter_map(|(name, _)| topology.bond_of(name));
    if let Some(bond) = bonds.next() {
        let message = format!("{address} cannot be reloaded while it is a member of {bond}");
        return Some(
            Finding::blocker(Code::SettingUnsupported, message)
                .hint("set the parameter before the bond is made"),
        );
    }
    let is_pending = |own: &Parameter| own.live.as_ref().is_some_and(|live| *live != own.value);
    let (name, own) =
        found.iter().find(|(name, own)| is_pending(own) && !values.contains_key(name))?;
    let message =
        format!("reloading {address} would also make {name} {}, which someone has set", own.value);
    Some(
        Finding::blocker(Code::Conflict, message)
            .hint(format!("declare `{name}` too, with the value that it is to have")),
    )
}

/// The declared value in the parameter's own type.
fn typed<'a>(
    subject: &Subject<'_>,
    name: &str,
    declared: &KernelValue,
    found: &'a Parameters,
) -> Result<(Value, &'a Parameter), Finding> {
    let Some(own) = found.get(name) else {
        let message =
            format!("{} has no devlink parameter {}", subject.address, text::shorten(name));
        return Err(Finding::blocker(Code::SettingUnsupported, message)
            .hint(format!("it has {}", text::list(found.keys()))));
    };
    let number = crate::model::scalar::integer(declared.as_str()).ok();
    let up_to = |most: u64| format!("a number from 0 to {most}");
    let (value, expected) = match own.value {
        Value::Flag(_) => (declared.as_flag().map(Value::Flag), "true or false".to_owned()),
        Value::U8(_) => {
            (number.and_then(|own| own.try_into().ok()).map(Value::U8), up_to(u8::MAX.into()))
        }
        Value::U16(_) => {
            (number.and_then(|own| own.try_into().ok()).map(Value::U16), up_to(u16::MAX.into()))
        }
        Value::U32(_) => {
            (number.and_then(|own| own.try_into().ok()).map(Value::U32), up_to(u32::MAX.into()))
        }
        Value::U64(_) => {
            (number.and_then(|own| own.try_into().ok()).map(Value::U64), up_to(u64::MAX))
        }
        Value::Text(_) => {
            const LONGEST: usize = 31;
            let text = Some(declared.to_string()).filter(|own| own.len() <= LONGEST);
            (text.map(Value::Text), format!("at most {LONGEST} bytes"))
        }
    };
    let refusal = || {
        let message =
            format!("{name} of {} cannot be {}", subject.address, text::shorten(declared.as_str()));
        Finding::blocker(Code::SettingOutOfRange, message).hint(format!("it takes {expected}"))
    };
    Ok((value.ok_or_else(refusal)?, own))
}
