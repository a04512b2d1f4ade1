//! The flows that are held: one worker for each, so that a crash takes no other with it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use super::worker::{Worker, WorkerRequest};
use super::{Held, Program, Refusal, Target};

#[derive(Default)]
pub struct Flows(Mutex<BTreeMap<String, (Target, Worker)>>);

impl Flows {
    fn lock(&self) -> MutexGuard<'_, BTreeMap<String, (Target, Worker)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// A flow whose worker has died has no rules, and is forgotten.
    pub fn list(&self, counters: bool) -> BTreeMap<String, Held> {
        let mut held = BTreeMap::new();
        self.lock().retain(|flow, (target, worker)| {
            let Ok(rules) = worker.ask(&WorkerRequest::List { counters }) else { return false };
            held.insert(flow.clone(), Held { target: target.clone(), rules });
            true
        });
        held
    }

    pub fn dry_run(program: Program) -> Result<(), Refusal> {
        Worker::start()?.ask(&WorkerRequest::Rehearse(program))?
    }

    pub fn set(&self, flow: String, program: Option<Program>) -> Result<(), Refusal> {
        let mut flows = self.lock();
        let Some(program) = program else {
            flows.remove(&flow);
            return Ok(());
        };
        let target = program.target.clone();
        let running = flows.remove(&flow).filter(|(held, _)| *held == target);
        let was_running = running.is_some();
        let mut worker = running.map_or_else(Worker::start, |(_, worker)| Ok(worker))?;
        let outcome: Result<(), Refusal> = worker.ask(&WorkerRequest::Set(program))?;
        // After a failed update the other rules stay in force until the caller has undone it.
        if outcome.is_ok() || was_running {
            flows.insert(flow, (target, worker));
        }
        outcome
    }

    pub fn clear(&self) {
        self.lock().clear();
    }
}
