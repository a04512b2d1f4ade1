//! One flow's rules in one domain. Tables, matchers and shared actions live as long as a rule
//! uses them, so neither a removal nor a failure leaves any behind.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::{Rc, Weak};

use nix::errno::Errno;

use super::buffer::{self, Buffers};
use super::library::Library;
use super::objects::{Action, ActionKind, Counter, DirectRule, Domain, Matcher, Table};
use super::{Program, Refusal};
use crate::model::{Failure, While};
use crate::sys::steering::{Direction, Match, Rule, Traffic, Verdict};

/// The root table's last priority. Only the root table leads on to the kernel, so a packet that
/// passes a higher table comes back here.
pub const RETURN_PRIORITY: u16 = 15;
/// The last priority of a higher table, where a rule of ours passes what would be dropped.
pub const MISS_PRIORITY: u16 = u16::MAX;
/// The kernel lets a root `fdb` rule only drop or jump, so to pass it jumps to this empty table.
const PASSING_LEVEL: u32 = 1 << 16;

/// Whether the rule makes packets come back at `RETURN_PRIORITY`.
pub fn needs_return_rule(direction: Direction, rule: &Rule) -> bool {
    match direction {
        Direction::Tx => false,
        Direction::Rx => rule.table > 0 || rule.verdict.next_table().is_some(),
        Direction::Fdb => rule.table > 0 || rule.verdict != Verdict::Drop,
    }
}

/// A table with the rule that passes its misses.
struct Stage {
    _miss: Option<DirectRule>,
    table: Rc<Table>,
}

/// All that a rule is made from, but for its counter.
struct Parts {
    actions: Vec<Rc<Action>>,
    matcher: Rc<Matcher>,
    stages: Vec<Rc<Stage>>,
}

struct Live {
    _direct: DirectRule,
    counter: Rc<Counter>,
    _stages: Vec<Rc<Stage>>,
    rule: Rule,
}

type Slot = (u32, u16);

pub struct Ruleset {
    live: BTreeMap<(Slot, Match), Live>,
    stages: BTreeMap<u32, Weak<Stage>>,
    /// The device keeps TCP's ports apart from UDP's and IPv4 from IPv6, so one priority can need
    /// several masks. Their rules never overlap, so their order does not matter.
    matchers: BTreeMap<(Slot, [u8; buffer::BYTES]), Weak<Matcher>>,
    /// By the verdict, and whether it is for the root table.
    endings: BTreeMap<(Verdict, bool), Weak<Action>>,
    size_hints: BTreeMap<Slot, u32>,
    direction: Direction,
    domain: Rc<Domain>,
}

impl Ruleset {
    /// With no rule as yet.
    pub fn open(program: &Program) -> Result<Self, Refusal> {
        let library = Library::load().map_err(Refusal::Library)?;
        check_library(library, program)?;
        Ok(Self {
            live: BTreeMap::new(),
            stages: BTreeMap::new(),
            matchers: BTreeMap::new(),
            endings: BTreeMap::new(),
            size_hints: BTreeMap::new(),
            direction: program.target.direction,
            domain: Domain::open(library, &program.target)?,
        })
    }

    pub fn list(&self, counters: bool) -> Vec<(Rule, Option<Traffic>)> {
        let traffic = |live: &Live| if counters { live.counter.read() } else { None };
        self.live.values().map(|live| (live.rule.clone(), traffic(live))).collect()
    }

    /// Makes every table, matcher and action. With no rule in the root table, no packet meets them.
    pub fn dry_run(&mut self, program: &Program) -> Result<(), Refusal> {
        let mut kept = Vec::new();
        for rule in program.rules.iter() {
            kept.push(self.parts(rule, &Buffers::new(&rule.matching, rule.table == 0))?);
        }
        Ok(())
    }

    /// Leaves unchanged rules alone, and adds before it removes.
    pub fn converge(&mut self, program: &Program) -> Result<(), Refusal> {
        check_library(self.domain.library, program)?;
        self.resize(program)?;
        let mut wanted: Vec<_> = program.rules.iter().collect();
        // A table is complete before a rule leads to it.
        wanted.sort_by_key(|rule| (Reverse(rule.table), rule.priority));
        for table in wanted.chunk_by(|first, second| first.table == second.table) {
            table.iter().try_for_each(|rule| self.put(rule))?;
            self.domain.sync()?;
        }
        let keys: BTreeSet<_> = wanted.iter().map(|rule| (rule.slot(), &rule.matching)).collect();
        let surplus =
            self.live.keys().filter(|(slot, matching)| !keys.contains(&(*slot, matching)));
        let mut surplus: Vec<_> = surplus.cloned().collect();
        surplus.sort_by_key(|&((table, priority), _)| (table, Reverse(priority)));
        surplus.iter().for_each(|key| drop(self.live.remove(key)));
        self.matchers.retain(|_, matcher| matcher.strong_count() > 0);
        Ok(self.domain.sync()?)
    }

    fn resize(&mut self, program: &Program) -> Result<(), Failure> {
        let hints: BTreeMap<_, _> = program.size_hints.iter().copied().collect();
        for ((slot, _), matcher) in &self.matchers {
            let changed = hints.get(slot).filter(|&hint| self.size_hints.get(slot) != Some(hint));
            if let Some((&hint, matcher)) = changed.zip(matcher.upgrade()) {
                matcher.expect(hint)?;
            }
        }
        self.size_hints = hints;
        Ok(())
    }

    fn put(&mut self, rule: &Rule) -> Result<(), Failure> {
        let key = (rule.slot(), rule.matching.clone());
        if self.live.get(&key).is_some_and(|live| live.rule == *rule) {
            return Ok(());
        }
        let buffers = Buffers::new(&rule.matching, rule.table == 0);
        let Parts { mut actions, matcher, stages } = self.parts(rule, &buffers)?;
        let counter = Counter::new(&self.domain).cannot("allocate a counter")?;
        let count = Action::new(&self.domain, ActionKind::Count(counter.clone()));
        actions.insert(0, count.cannot("create a counting action")?);
        // The library cannot replace a rule, nor be relied on to hold two with one match.
        self.live.remove(&key);
        let direct = DirectRule::new(matcher, &buffers, actions)
            .cannot(format_args!("create the rule {} in table {}", rule.matching, rule.table))?;
        self.live
            .insert(key, Live { _direct: direct, counter, _stages: stages, rule: rule.clone() });
        Ok(())
    }

    fn parts(&mut self, rule: &Rule, buffers: &Buffers) -> Result<Parts, Failure> {
        let stage = self.stage(rule.table)?;
        let matcher = self.matcher(&stage.table, rule, buffers)?;
        let mut stages = vec![stage];
        let mut actions = Vec::new();
        if let Some(tag) = rule.tag {
            actions.push(
                Action::new(&self.domain, ActionKind::Tag(tag)).cannot("create a tag action")?,
            );
        }
        let verdict = match (rule.verdict, rule.table, self.direction) {
            (Verdict::Pass, 0, Direction::Fdb) => Verdict::Goto(PASSING_LEVEL),
            (verdict, ..) => verdict,
        };
        if let Some(level) = verdict.next_table() {
            stages.push(self.stage(level)?);
        }
        // The kernel passes what a root tx rule does not drop, and refuses a default miss there.
        if (verdict, rule.table, self.direction) != (Verdict::Pass, 0, Direction::Tx) {
            actions.push(self.ending(verdict, rule.table == 0)?);
        }
        Ok(Parts { actions, matcher, stages })
    }

    fn stage(&mut self, level: u32) -> Result<Rc<Stage>, Failure> {
        if let Some(stage) = self.stages.get(&level).and_then(Weak::upgrade) {
            return Ok(stage);
        }
        let table = Table::new(&self.domain, level).cannot(format_args!("create table {level}"));
        let table = table.map_err(hint_if_unsupported(
            "tables above 0 need software steering, which this device or its firmware lacks",
        ))?;
        let mut miss = None;
        if level > 0 {
            let pass = self.ending(Verdict::Pass, false)?;
            let all = Buffers::new(&Match::default(), false);
            let rule = Matcher::new(&table, MISS_PRIORITY, &all)
                .and_then(|matcher| DirectRule::new(matcher, &all, vec![pass]));
            miss = Some(rule.cannot(format_args!("make a miss in table {level} pass"))?);
        }
        let stage = Rc::new(Stage { _miss: miss, table });
        self.stages.insert(level, Rc::downgrade(&stage));
        Ok(stage)
    }

    fn matcher(
        &mut self,
        table: &Rc<Table>,
        rule: &Rule,
        buffers: &Buffers,
    ) -> Result<Rc<Matcher>, Failure> {
        let known = self.matchers.entry((rule.slot(), buffers.mask)).or_default();
        if let Some(matcher) = known.upgrade() {
            return Ok(matcher);
        }
        let matcher = Matcher::new(table, rule.priority, buffers)
            .cannot(format_args!("create a matcher for {} in table {}", rule.matching, rule.table))
            .map_err(hint_if_unsupported(
                "this device or libmlx5 cannot match these fields there; \
                 above table 0, BTH needs ConnectX-6 Dx and rdma-core 46",
            ))?;
        if let Some(&hint) = self.size_hints.get(&rule.slot()) {
            matcher.expect(hint)?;
        }
        *known = Rc::downgrade(&matcher);
        Ok(matcher)
    }

    fn ending(&mut self, verdict: Verdict, in_root: bool) -> Result<Rc<Action>, Failure> {
        if let Some(action) = self.endings.get(&(verdict, in_root)).and_then(Weak::upgrade) {
            return Ok(action);
        }
        let (kind, purpose) = match verdict {
            Verdict::Drop => (ActionKind::Drop, "drop".into()),
            Verdict::Vport(vport) => (ActionKind::Vport(vport), format!("send to vport {vport}")),
            Verdict::Goto(level) => {
                (ActionKind::Goto(self.stage(level)?.table.clone()), format!("go to table {level}"))
            }
            Verdict::Pass if in_root || self.direction == Direction::Tx => {
                (ActionKind::DefaultMiss, "pass".into())
            }
            Verdict::Pass => {
                let root = self.stage(0)?.table.clone();
                (ActionKind::Return(root, RETURN_PRIORITY), "return to table 0".into())
            }
        };
        let action = Action::new(&self.domain, kind)
            .cannot(format_args!("create an action to {purpose}"))?;
        self.endings.insert((verdict, in_root), Rc::downgrade(&action));
        Ok(action)
    }
}

/// Older libraries serve the flows that need none of the recent functions.
fn check_library(library: &Library, program: &Program) -> Result<(), Refusal> {
    if program.rules.iter().any(|rule| needs_return_rule(program.target.direction, rule)) {
        library.mlx5dv_dr_action_create_dest_root_table.clone().map_err(Refusal::Library)?;
    }
    if !program.size_hints.is_empty() {
        library.mlx5dv_dr_matcher_set_layout.clone().map_err(Refusal::Library)?;
    }
    Ok(())
}

fn hint_if_unsupported(hint: &str) -> impl FnOnce(Failure) -> Failure {
    move |failure| if failure.is(Errno::EOPNOTSUPP) { failure.hint(hint) } else { failure }
}
