//! Planning mlx5 direct rules.

use std::collections::BTreeSet;

use super::{Difference, Move, Obstacles, Planner, Space, deferred};
use crate::model::{Code, DeviceName, Finding, Kind, Seen};
use crate::resources::flows::observe;
use crate::resources::flows::operation::{Effect, Operation};
use crate::resources::flows::record::Record;
use crate::resources::flows::spec::{self, Backend, Flow};
use crate::sys::mlx5::{Held, Program, Refusal, Target, client};
use crate::sys::steering::{Pairing, Rule};

impl<'a, Op: From<Operation>> Planner<'a, Op> {
    pub(super) fn converge_direct(
        &mut self,
        name: &'a str,
        flow: &Flow,
        record: &Record,
    ) -> Result<Vec<Move>, Obstacles> {
        let Some(device) = &flow.device else { return Ok(Vec::new()) };
        let resource = Kind::Device.id(device);
        self.draft.relies(Kind::Flow.id(name), resource);
        if let Some(service) = &self.new_holder {
            self.draft.relies(Kind::Flow.id(name), service.clone());
        }
        let at_device = |finding: Finding| finding.at(spec::key(name).join("device"));
        let devices = self.context.final_devices;
        if !devices.contains(device) {
            let names = devices.iter().map(DeviceName::as_str).collect();
            return Err(vec![at_device(self.absent(Kind::Device, device, names))]);
        }
        let Some(program) = observe::program(flow, self.context.topology) else {
            return Err(vec![at_device(deferred(device))]);
        };
        let obstacles = self.obstacles(name, device);
        if !obstacles.is_empty() {
            return Err(obstacles.into_iter().map(at_device).collect());
        }
        self.warn_of_bypass(name, flow, device);
        let displaces = self.check_root(name, &program)?;

        let held = self.held(name)?;
        if held.map_or(program.rules.is_empty(), |held| held.runs(&program))
            && self
                .observed
                .records
                .get(name)
                .is_none_or(|old| old.size_hints() == program.size_hints)
        {
            return Ok(Vec::new());
        }
        let place = place(&program.target);
        Ok(vec![Move { displaces, ..self.change_direct(name, place, held, Some(program), record) }])
    }

    pub(super) fn withdraw_direct(
        &self,
        name: &str,
        record: &Record,
    ) -> Result<Option<Move>, Obstacles> {
        let change =
            |held: &Held| self.change_direct(name, place(&held.target), Some(held), None, record);
        Ok(self.held(name)?.map(change))
    }

    fn held(&self, name: &str) -> Result<Option<&'a Held>, Obstacles> {
        match &self.observed.held {
            Seen::Is(flows) => Ok(flows.get(name)),
            Seen::Absent => Ok(None),
            Seen::Unknown(reason) => {
                Err(vec![Finding::unobserved("the list of direct rules", reason)])
            }
        }
    }

    fn obstacles(&self, name: &str, device: &DeviceName) -> Obstacles {
        let refusal = self.observed.refusals.get(name);
        let obstacle = match (refusal, &self.observed.held) {
            (Some(Refusal::NotMlx5), _) => None,
            (Some(Refusal::Library(failure)), _) => {
                Some(Finding::failed(Code::FlowLibrary, failure.clone()))
            }
            (Some(Refusal::NoVerbs), _) if self.draft.planned.changes_any(&[Kind::Module]) => {
                return vec![deferred("ib_uverbs")];
            }
            (Some(refusal), _) => {
                return vec![Finding::failed(Code::FlowDeviceRefuses, refusal.clone().into())];
            }
            (None, Seen::Absent) => Some(match &self.new_holder {
                Some(service) => Finding::deferred(
                    Code::FlowDeferred,
                    format!("the flow waits for {}, which will hold its rules", service.name),
                ),
                None => Finding::blocker(
                    Code::FlowNoHolder,
                    "mlx5-dr rules exist only while a process holds them, and none is running",
                )
                .hint(client::HOW_TO_START),
            }),
            (None, _) => return Vec::new(),
        };
        // Where the library cannot be asked, the driver tells.
        let is_other = self.context.topology.devices.get(device).is_some_and(|device| {
            device.software.get().is_some()
                || device.driver.as_ref().is_some_and(|driver| !driver.starts_with("mlx5"))
        });
        let not_mlx5 = (is_other || obstacle.is_none()).then(|| {
            Finding::blocker(Code::FlowNotMlx5, format!("{device} is not an mlx5 device"))
                .hint("use `backend: tc` on its interface")
        });
        not_mlx5.into_iter().chain(obstacle).collect()
    }

    /// Each flow has higher tables of its own, but the root table is the device's, and the order
    /// within one of its priorities is undefined. Gives the flows in the way that this plan removes.
    fn check_root(
        &mut self,
        name: &'a str,
        program: &Program,
    ) -> Result<BTreeSet<String>, Obstacles> {
        let space = |priority| Space {
            place: place(&program.target),
            backend: Backend::Mlx5Dr,
            slot: (0, priority),
        };
        let ours = root_priorities(program.rules.iter());
        let mut obstacles: Vec<_> =
            ours.iter().filter_map(|&priority| self.claim(name, space(priority))).collect();
        let mut displaced = BTreeSet::new();
        for (other, held) in self.observed.held.get().into_iter().flatten() {
            let theirs = root_priorities(held.rules.iter().map(|(rule, _)| rule));
            let competes = held.target == program.target && other != name && obstacles.is_empty();
            let shared = if competes { ours.intersection(&theirs).next() } else { None };
            match shared {
                Some(_) if self.leaving.contains(other.as_str()) => {
                    displaced.insert(other.clone());
                }
                Some(&priority) => {
                    obstacles.push(space(priority).collision(&format!("flow {other}")))
                }
                None => {}
            }
        }
        if obstacles.is_empty() { Ok(displaced) } else { Err(obstacles) }
    }

    fn change_direct(
        &self,
        name: &str,
        place: String,
        held: Option<&Held>,
        program: Option<Program>,
        record: &Record,
    ) -> Move {
        let old_record = self.observed.records.get(name).unwrap_or(record);
        let present = held.into_iter().flat_map(|held| &held.rules).map(|(rule, _)| rule);
        let stays = held.zip(program.as_ref()).is_some_and(|(held, new)| held.target == new.target);
        let wanted = program.iter().flat_map(|program| program.rules.iter());
        let pairing = Pairing::new(
            present.clone().map(|rule| (stays.then_some(rule), rule)),
            wanted.map(|rule| (rule, rule)),
        );
        let mut difference = Difference::default();
        for (present, wanted) in pairing.wanted {
            if present == Some(wanted) {
                difference.keep();
            } else {
                difference.push(record, wanted, present.map(Rule::actions), Some(wanted.actions()));
            }
        }
        for surplus in pairing.surplus {
            difference.push(old_record, surplus, Some(surplus.actions()), None);
        }
        let back = held.map(|held| Program {
            target: held.target.clone(),
            rules: present.cloned().collect(),
            size_hints: old_record.size_hints(),
        });
        // A flow without rules needs no process.
        let program = program.filter(|program| !program.rules.is_empty());
        Move::new(place, Effect::Direct(program), Effect::Direct(back), difference)
    }
}

fn place(target: &Target) -> String {
    format!("{} {}", target.device, target.direction)
}

fn root_priorities<'a>(rules: impl Iterator<Item = &'a Rule>) -> BTreeSet<u16> {
    rules.filter(|rule| rule.table == 0).map(|rule| rule.priority).collect()
}
