//! Comparing any setting with what is wanted, also on a device that does not exist yet.

use serde_json::{Value, json};

use super::before::Before;
use super::fields::{Fields, covers, fields, from_fields};
use super::operation::shown;
use super::review::{Other, Review};
use super::values::{MAX, NONE};
use super::wanted::{Field, WantedTarget};
use super::{Definition, Readings, Scope, Set, Wanted};
use crate::model::{Code, Declared, Draft, Fact, Finding, Key, Planned, Step, Target, Verb, text};

pub fn plan<Op: From<Set>>(wanted: &Wanted<'_>, readings: &Readings, draft: &mut Draft<Op>) {
    let mut notes = wanted.notes.clone();
    for (target, wanted) in &wanted.targets {
        let planners = Definition::all(Scope::of(target)).filter_map(|setting| {
            let declared = wanted.settings.get(setting.key)?;
            Some(Planner { target, wanted, setting, readings, first: declared.first()?, declared })
        });
        let planners = Vec::from_iter(planners);
        // What is planned in the first pass is found done in the second, unless it is overwritten.
        if planners.len() > 1 {
            for planner in &planners {
                let change = planner.change(&draft.planned, &mut Vec::new());
                if let Some(part) = change.and_then(|own| own.first_part(planner.setting)) {
                    planner.add_step(part, &mut notes, draft);
                }
            }
        }
        for planner in &planners {
            let mut findings = Vec::new();
            let change = planner.change(&draft.planned, &mut findings);
            draft.findings.extend(findings);
            if let Some(change) = change {
                planner.add_step(change, &mut notes, draft);
            }
        }
    }
}

struct Planner<'a> {
    target: &'a Target,
    wanted: &'a WantedTarget<'a>,
    setting: &'static Definition,
    readings: &'a Readings,
    declared: &'a [Field],
    first: &'a Field,
}

struct Change<'a> {
    before: Before,
    /// All that are wanted.
    values: Fields,
    /// Those that differ, each with what asks for it.
    changed: Vec<(String, Value, &'a Declared<Value>)>,
    notes: Vec<String>,
}

impl Change<'_> {
    fn first_part(mut self, setting: &Definition) -> Option<Self> {
        self.values = fields((setting.first_part)(&self.value())?);
        self.changed.retain(|(name, ..)| self.values.contains_key(name));
        (!self.changed.is_empty()).then_some(self)
    }

    fn value(&self) -> Value {
        from_fields(self.changed.iter().map(|(name, new, _)| (name.clone(), new.clone())).collect())
    }
}

impl<'a> Planner<'a> {
    /// None if the setting is as wanted, or if a finding stands in the way.
    fn change(&self, planned: &Planned, findings: &mut Vec<Finding>) -> Option<Change<'a>> {
        let is_stopped = |findings: &[Finding]| findings.iter().any(Finding::stops_apply);
        let before = self.before(self.setting, planned);
        findings
            .extend(self.check(before.as_ref().map(|own| own.values.clone()).unwrap_or_default()));
        if is_stopped(findings) {
            return None;
        }
        let unknown = |reason: String| {
            let what = format!("`{}` of {}", self.setting.key, self.target);
            findings.push(self.place(Finding::unobserved(what, &reason), self.first));
        };
        let before = before.map_err(unknown).ok()?;

        let (live, others) = (before.reading(), self.others(planned));
        let review = |declared: &[Field]| {
            let subject = self.wanted.object.subject(self.target);
            let mut review = Review::new(subject, planned, &others);
            let value = from_fields(declared.iter().map(Field::pair).collect());
            (fields((self.setting.review)(&value, live.as_ref(), &mut review)), review)
        };
        // A field that was not typed as such comes from the one that gives it by itself.
        let origin = |name: &str| {
            let gives = |own: &&Field| review(std::slice::from_ref(own)).0.contains_key(name);
            let mut all = self.declared.iter();
            all.clone()
                .find(|own| covers(name, &own.name))
                .or_else(|| all.find(gives))
                .unwrap_or(self.first)
        };
        let (meant, Review { objections, notes, .. }) = review(self.declared);
        findings.extend(objections.into_iter().map(|(name, own)| self.place(own, origin(&name))));
        if is_stopped(findings) {
            return None;
        }
        let (mut values, mut changed) = (Fields::new(), Vec::new());
        for (name, value) in meant {
            match self.resolve(&name, value, &before) {
                Ok(None) => {}
                Ok(Some(value)) => {
                    if before.get(&name) != Some(&value) {
                        changed.push((name.clone(), value.clone(), &origin(&name).declared));
                    }
                    values.insert(name, value);
                }
                Err(blocker) => findings.push(self.place(blocker, origin(&name))),
            }
        }
        (!is_stopped(findings) && !changed.is_empty()).then_some(Change {
            before,
            values,
            changed,
            notes,
        })
    }

    /// `notes` are by reason, and each goes to the first step that has it.
    fn add_step<Op: From<Set>>(
        &self,
        change: Change<'_>,
        notes: &mut Vec<(String, String)>,
        draft: &mut Draft<Op>,
    ) {
        let (target, setting, before) = (self.target, self.setting, &change.before);
        let key = |key: &str| Key::Setting(target.clone(), key.to_owned());
        let live = before.reading().map(|own| own.value);
        let driver = self.wanted.object.subject(target).driver();
        let consequences = (setting.consequences)(&change.value(), live.as_ref(), driver);
        let set = Set::new(target, setting, from_fields(change.values.clone()), &consequences);

        let cause = change.changed.first().map_or(&self.first.declared, |(.., cause)| cause);
        let is_doubt = change.changed.iter().all(|(name, ..)| before.doubtful.contains(name));
        let mut reasons = change.changed.iter().filter_map(|(.., own)| own.reason.clone());
        let reason =
            reasons.next().or(is_doubt.then(|| "an earlier action may change it".to_owned()));
        let mut step = Step::new(Verb::Update, target.resource(), set)
            .entry(&cause.key)
            .reason(reason)
            .needs(Fact::Exists(target.resource()));
        let keeper = setting.module().or(setting.forgotten_with().filter(|_| before.is_forgotten));
        step.needs.extend(keeper.map(Fact::Loaded));
        step.after.extend(setting.after.iter().map(|earlier| key(earlier)));
        let of_reason = notes.extract_if(.., |(reason, _)| step.reason.as_ref() == Some(reason));
        step.notes = of_reason.map(|(_, note)| note).collect();
        step.notes.extend(change.notes.into_iter().chain(consequences.notes));
        step.undo_may_miss = consequences.undo_may_miss;
        for (name, value, _) in &change.changed {
            let unknown = before.doubtful.contains(name).then(|| json!("unknown"));
            step =
                step.change(&self.change_name(name), unknown.as_ref().or(before.get(name)), value);
        }
        draft.step(step);
        draft.planned.write_fields(key(setting.key), change.values);
        for (other, value) in consequences.overwrites {
            draft.planned.write_fields(key(other), fields(value));
        }
    }

    /// The setting's own objections to what the config says, on top of the values that it has.
    fn check(&self, mut values: Fields) -> Vec<Finding> {
        let written = || self.declared.iter().filter(|own| own.declared.reason.is_none());
        values.extend(written().map(Field::pair));
        let subject = self.wanted.object.subject(self.target);
        let objections = (self.setting.check)(&from_fields(values), subject);
        let place =
            |(name, finding)| Some(self.place(finding, written().find(|own| own.name == name)?));
        objections.into_iter().filter_map(place).collect()
    }

    fn before(&self, setting: &Definition, planned: &Planned) -> Result<Before, String> {
        Before::of((self.target, &self.wanted.object), setting, self.readings, planned)
    }

    fn others(&self, planned: &Planned) -> Vec<Other> {
        let other = |&key: &&'static str| {
            let setting = Definition::find(self.setting.scope, key)?;
            let declared = self.wanted.settings.get(key).into_iter().flatten().map(Field::pair);
            Some(Other {
                key,
                live: self.before(setting, planned).ok()?.values,
                declared: declared.collect(),
            })
        };
        self.setting.consults.iter().filter_map(other).collect()
    }

    /// The value to write. None for a field that cannot change and is as wanted, as one is that
    /// the target lacks and that is declared off.
    fn resolve(
        &self,
        field: &str,
        wanted: Value,
        before: &Before,
    ) -> Result<Option<Value>, Finding> {
        let (target, name) = (self.target, self.setting.field_name(field));
        let unsupported =
            |message, hint| Err(Finding::blocker(self.setting.unsupported, message).hint(hint));
        match before.fixed.get(field) {
            Some(fixed) if *fixed == wanted => return Ok(None),
            Some(fixed) => {
                let message = format!("`{name}` of {target} is fixed at {fixed}");
                return unsupported(message, "remove the field".to_owned());
            }
            None if !before.is_whole || before.values.contains_key(field) => {}
            None if [json!(0), json!(false), json!([]), json!(NONE)].contains(&wanted) => {
                return Ok(None);
            }
            None => {
                let has = from_fields(before.values.clone());
                let has = text::list(has.as_object().into_iter().flat_map(|own| own.keys()));
                let message = format!("the driver of {target} has no `{name}`");
                return unsupported(message, format!("remove the field; the driver has {has}"));
            }
        }
        let out_of_range =
            |message, hint| Err(Finding::blocker(Code::SettingOutOfRange, message).hint(hint));
        match before.max.get(field) {
            Some(max) if wanted == MAX => Ok(Some(max.clone())),
            None if wanted == MAX => out_of_range(
                format!("{target} does not report its maximum `{name}`"),
                "declare a number".to_owned(),
            ),
            Some(max) if wanted.as_u64() > max.as_u64() => out_of_range(
                format!(
                    "{target} cannot have a `{name}` of {}; the maximum is {max}",
                    shown(&wanted)
                ),
                format!("declare at most {max}, or `max`"),
            ),
            _ => Ok(Some(wanted)),
        }
    }

    /// A port is named only where the device has several.
    fn change_name(&self, field: &str) -> String {
        let ports = self.wanted.object.subject(self.target).device.map_or(0, |own| own.ports.len());
        match self.target {
            Target::Port(_, number) if ports > 1 => {
                format!("ports.{number}.{}", self.setting.field_name(field))
            }
            _ => self.setting.field_name(field),
        }
    }

    fn place(&self, finding: Finding, field: &Field) -> Finding {
        finding.on(self.target.resource()).at(field.declared.key.clone())
    }
}
