//! What is expected of a port's lanes, partitions and counters.

use std::collections::BTreeMap;

use super::PortWishes;
use super::health_spec::{Lanes, Pkey};
use super::port::Subject;
use crate::model::{Baseline, Code, CounterKind, Finding, KeyPath, PortState, Rises, Seen, text};
use crate::resources::common::comparison::{Comparison, Count};

pub type Limits = BTreeMap<String, Count>;

impl Subject<'_> {
    fn unknown(&self, what: &str, reason: &str) -> Option<Finding> {
        Some(Finding::unknown_health(format!("the {what} of {}", self.title), reason))
    }

    /// Each failure with its key, and with whether a link that comes up may fix it.
    pub fn health(
        &self,
        wishes: &PortWishes<'_>,
        baseline: Baseline<'_>,
    ) -> Vec<(KeyPath, Finding, bool)> {
        let PortWishes { state, width, pkeys, errors, counters, .. } = wishes;
        let mut failures = Vec::new();
        let mut note = |key: KeyPath, finding: Option<Finding>, needs_link| {
            failures.extend(finding.map(|finding| (key, finding, needs_link)))
        };
        if let Some(wanted) = width {
            note(wanted.key.clone(), self.width(wanted.value, state.is_some()), true);
        }
        if let Some(wanted) = pkeys {
            note(wanted.key.clone(), self.pkeys(wanted.value), false);
        }
        if let Some(wanted) = errors {
            let limits = counters.as_ref().map(|own| own.value);
            note(wanted.key.clone(), self.errors(baseline, limits), false);
        }
        if let Some(wanted) = counters {
            for (name, limit) in wanted.value {
                note(wanted.key.join(name), self.counter(name, limit, baseline), false);
            }
        }
        failures
    }

    /// Where the port's state is checked, that tells of one that is down.
    fn width(&self, wanted: &Comparison<Lanes>, has_state: bool) -> Option<Finding> {
        let found = match self.port.width {
            _ if self.port.is(PortState::Down) && has_state => return None,
            _ if self.port.is(PortState::Down) => "is down, and so has no width".to_owned(),
            Some(lanes) if wanted.allows(&Lanes(lanes)) => return None,
            Some(lanes) => format!("runs on {}", text::count(lanes.into(), "lane")),
            None => {
                let reason = self.port.rate.known().err().unwrap_or("the host does not report it");
                return self.unknown("width", reason);
            }
        };
        let message = format!("{} {found}; wanted {wanted}", self.title);
        Some(Finding::unmet(Code::WidthUnmet, message).hint("reseat or replace its cable"))
    }

    fn pkeys(&self, wanted: &[Pkey]) -> Option<Finding> {
        let found = match self.port.pkeys.known() {
            Ok(found) => found,
            Err(reason) => return self.unknown("partition table", reason),
        };
        let lacking = wanted.iter().filter(|own| !found.iter().any(|&key| own.is_met_by(key)));
        let describe = |own: &Pkey| match found.contains(&own.limited()) {
            true => format!("{:#06x} (it is only a limited member)", own.0),
            false => format!("{:#06x}", own.0),
        };
        let lacking: Vec<_> = lacking.map(describe).collect();
        (!lacking.is_empty()).then(|| {
            let has = text::list(found.iter().map(|key| format!("{key:#06x}")));
            let message =
                format!("{} lacks the pkey {}; it has {has}", self.title, text::list(lacking));
            let hint = "add the port's GUID to that partition in the subnet manager";
            Finding::unmet(Code::PkeyUnmet, message).hint(hint)
        })
    }

    /// The counters that `limits` names are left to it.
    fn errors(&self, baseline: Baseline<'_>, limits: Option<&Limits>) -> Option<Finding> {
        let counters = match self.port.counters.known() {
            Ok(counters) => counters,
            Err(reason) => return self.unknown("error count", reason),
        };
        let is_judged = |name: &str| match CounterKind::of(name) {
            CounterKind::LinkDown => baseline.is_saved(),
            kind => kind.is_fault(),
        };
        // InfiniBand's own counters are the only ones that tell of its link.
        let tells = |name: &String| match CounterKind::of(name) {
            CounterKind::Loss => !self.port.is_infiniband(),
            kind => kind == CounterKind::Error,
        };
        let named = limits.into_iter().flat_map(Limits::keys);
        let is_named = |name: &str| named.clone().any(|own| own.eq_ignore_ascii_case(name));
        let Rises { risen, doubt } =
            baseline.rises(counters, |name| is_judged(name) && !is_named(name));
        if risen.is_empty() && !counters.keys().any(tells) {
            return self.unknown(
                "error count",
                "the device keeps no counter that is known to mean a fault",
            );
        }
        if risen.is_empty() {
            return doubt
                .and_then(|(name, reason)| self.unknown(&format!("rise of {name}"), reason));
        }
        let message = format!(
            "{} has errors {}: {}",
            self.title,
            since(baseline),
            text::list(risen.iter().map(|(_, what)| what))
        );
        Some(Finding::unmet(Code::ErrorsUnmet, message).hint(counter_hint(baseline)))
    }

    fn counter(&self, typed: &str, wanted: &Count, baseline: Baseline<'_>) -> Option<Finding> {
        let what = format!("counter {}", text::shorten(typed));
        let counters = match self.port.counters.known() {
            Ok(counters) => counters,
            Err(reason) => return self.unknown(&what, reason),
        };
        let Some((name, value)) = counters.iter().find(|(own, _)| own.eq_ignore_ascii_case(typed))
        else {
            let hint = match text::nearest(typed, counters.keys().map(String::as_str)) {
                Some(nearest) => format!("did you mean {nearest}?"),
                None => "`rdmactl counters --all` lists them".to_owned(),
            };
            return Some(self.unknown(&what, "the device does not keep it")?.hint(hint));
        };
        let rise = match value {
            Seen::Is(value) => baseline.rise(name, *value),
            other => return self.unknown(&what, other.known().err()?),
        };
        let allows = |count: u64| wanted.allows(&count.try_into().unwrap_or(usize::MAX));
        match rise.doubt {
            None if allows(rise.by) => return None,
            // The true count may be any from this one up.
            Some(_) if allows(rise.by) && allows(u64::MAX) => return None,
            Some(reason) if allows(rise.by) || allows(u64::MAX) => {
                return self.unknown(&what, reason);
            }
            _ => {}
        }
        let message =
            format!("{} has {name} {rise} {}; wanted {wanted}", self.title, since(baseline));
        Some(Finding::unmet(Code::CounterUnmet, message).hint(counter_hint(baseline)))
    }
}

fn since(baseline: Baseline<'_>) -> &'static str {
    if baseline.is_saved() { "since the saved reading" } else { "since its driver loaded" }
}

fn counter_hint(baseline: Baseline<'_>) -> &'static str {
    match baseline.is_saved() {
        true => "look at its cable, transceiver and switch port",
        false => {
            "to leave old ones out, run `rdmactl counters --save FILE`, and check with `--since FILE`"
        }
    }
}
