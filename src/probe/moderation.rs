//! Judging whether moderation bounds a completion queue's events.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;

use super::outcome::Verdict;
use crate::model::{Code, Finding, ModerationLimits, text};
use crate::sys::verbs::{Counted, Fault, Moderation, Side, Tally, Transport, Window};

#[derive(Clone, Copy, Debug)]
pub struct Trial {
    pub moderation: Moderation,
    pub window: Duration,
    /// The most moderated windows to try for each queue.
    pub repeats: u32,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Measured {
    pub status: Verdict,
    pub period_microseconds: u16,
    pub count: Option<u16>,
    pub window_seconds: f64,
    /// The most events that a window may have.
    pub bound: u64,
    pub queues: Vec<Queue>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Queue {
    pub transport: Transport,
    pub side: Side,
    pub status: Verdict,
    pub unmoderated: Tally,
    /// The window that decided.
    pub moderated: Option<Tally>,
    /// How many moderated windows were run.
    pub windows: u32,
    /// The device's limits, when the request is beyond them.
    #[serde(skip)]
    beyond: Option<ModerationLimits>,
}

impl Trial {
    /// Twice what the period allows, which leaves room for a coarse timer.
    fn bound(&self) -> u64 {
        let period = u128::from(self.moderation.period_microseconds).max(1);
        (2 * self.window.as_micros() / period).try_into().unwrap_or(u64::MAX)
    }

    /// `count` runs one window.
    pub fn measure(
        &self,
        transports: &[Transport],
        mut count: impl FnMut(Window) -> Result<Counted, Fault>,
    ) -> Result<Measured, Fault> {
        let mut queues = Vec::new();
        for &transport in transports {
            for side in [Side::Sender, Side::Receiver] {
                let control = Window { transport, side, length: self.window, moderation: None };
                queues.push(self.measure_queue(control, &mut count)?);
            }
        }
        Ok(Measured {
            status: queues.iter().map(|queue| queue.status).fold(Verdict::Passed, Verdict::max),
            period_microseconds: self.moderation.period_microseconds,
            count: self.moderation.count,
            window_seconds: self.window.as_secs_f64(),
            bound: self.bound(),
            queues,
        })
    }

    fn measure_queue(
        &self,
        control: Window,
        mut count: impl FnMut(Window) -> Result<Counted, Fault>,
    ) -> Result<Queue, Fault> {
        let bound = self.bound();
        let mut queue = Queue {
            transport: control.transport,
            side: control.side,
            status: Verdict::Unsupported,
            unmoderated: Tally::default(),
            moderated: None,
            windows: 0,
            beyond: None,
        };
        if let Counted::Tally(tally) = count(control)? {
            queue.unmoderated = tally;
        }
        let is_telling = queue.unmoderated.events > bound;
        let mut tallies = Vec::new();
        while queue.windows < self.repeats {
            let tally = match count(Window { moderation: Some(self.moderation), ..control })? {
                Counted::Tally(tally) => tally,
                Counted::CannotModerate => return Ok(queue),
                Counted::Beyond(limits) => return Ok(Queue { beyond: Some(limits), ..queue }),
            };
            queue.windows += 1;
            // A window with fewer completions than the bound could not have exceeded it. Were it
            // to count, one stall in sixty windows would pass a device that ignores the period.
            let status = match (tally.events, tally.completions > bound) {
                (0, true) => Verdict::Failed,
                (events, _) if events > bound => Verdict::Failed,
                (_, true) if is_telling => Verdict::Passed,
                _ => Verdict::Inconclusive,
            };
            if status == Verdict::Passed || (status == Verdict::Inconclusive && !is_telling) {
                return Ok(Queue { status, moderated: Some(tally), ..queue });
            }
            tallies.push((status, tally));
        }
        let nearest_miss = tallies
            .into_iter()
            .min_by_key(|(status, tally)| (*status != Verdict::Failed, tally.events));
        let (status, moderated) = nearest_miss.unzip();
        Ok(Queue { status: status.unwrap_or(Verdict::Inconclusive), moderated, ..queue })
    }
}

impl Measured {
    /// Why it did not pass.
    pub fn finding(&self) -> Option<Finding> {
        let finding = match self.status {
            Verdict::Skipped | Verdict::Passed => return None,
            Verdict::Inconclusive => self.inconclusive(),
            Verdict::Unsupported => self.unsupported(),
            Verdict::Failed => self.failed(),
        };
        let queues = self.worst().map(|queue| format!("{} {}", queue.transport, queue.side));
        Some(Finding {
            message: format!("{} ({})", finding.message, text::list(queues)),
            ..finding
        })
    }

    fn worst(&self) -> impl Iterator<Item = &Queue> {
        self.queues.iter().filter(|queue| queue.status == self.status)
    }

    fn inconclusive(&self) -> Finding {
        let message = format!("traffic is too slow to exceed {} events in any case", self.bound);
        Finding::unmet(Code::ModerationInconclusive, message)
            .hint("lower the bound with a longer --cq-period, or probe when the host is less busy")
    }

    fn unsupported(&self) -> Finding {
        let Some(limits) = self.worst().find_map(|queue| queue.beyond) else {
            return Finding::unmet(Code::ModerationUnsupported, "the device cannot moderate")
                .hint("that takes hardware whose provider has ibv_modify_cq: mlx4, mlx5 or hns");
        };
        let ModerationLimits { count, period_microseconds: period } = limits;
        let message = format!("the device moderates only up to {period}us and {count} completions");
        Finding::unmet(Code::ModerationBeyondLimits, message)
            .hint("lower --cq-period or --cq-count")
    }

    fn failed(&self) -> Finding {
        let tallies = || self.worst().filter_map(|queue| queue.moderated);
        if tallies().all(|tally| tally.events == 0) {
            return Finding::unmet(Code::ModerationNoEvents, "completions raised no event at all")
                .hint("programs that sleep on this device will not wake; check its interrupts");
        }
        let suffices = |count: &u16| {
            tallies().all(|tally| tally.completions > self.bound.saturating_mul((*count).into()))
        };
        let hint = match self.count.filter(suffices) {
            Some(count) => {
                format!("every {count} completions raise an event too; raise --cq-count")
            }
            None => "the device does not honour the period; check its firmware".to_owned(),
        };
        let message = format!("no moderated window stayed within {} events", self.bound);
        Finding::unmet(Code::ModerationExceeded, message).hint(hint)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUSY: u64 = 90_000;

    /// Gives each queue the same control, then the same windows: events and completions.
    fn measure(count: Option<u16>, control: u64, windows: &[(u64, u64)]) -> Measured {
        let moderation = Moderation { period_microseconds: 1000, count };
        let trial =
            Trial { moderation, window: Duration::from_secs(1), repeats: windows.len() as u32 };
        let mut next = 0;
        let run = |window: Window| {
            next = if window.moderation.is_some() { next + 1 } else { 0 };
            let (events, completions) =
                if next == 0 { (control, control) } else { windows[next - 1] };
            Ok(Counted::Tally(Tally { events, completions }))
        };
        trial.measure(&[Transport::Reliable, Transport::Datagram], run).unwrap()
    }

    fn code(control: u64, windows: &[(u64, u64)]) -> Option<Code> {
        measure(None, control, windows).finding().map(|finding| finding.code)
    }

    #[test]
    fn stops_at_the_first_window_within_the_bound() {
        let measured = measure(None, 2001, &[(2001, BUSY), (2000, BUSY), (9000, BUSY)]);
        assert_eq!((measured.bound, measured.status), (2000, Verdict::Passed));
        assert_eq!(measured.queues.iter().map(|queue| queue.windows).collect::<Vec<_>>(), [2; 4]);
    }

    #[test]
    fn fails_with_the_nearest_miss_when_every_window_exceeds() {
        let measured = measure(None, BUSY, &[(5000, BUSY), (2001, BUSY), (7000, BUSY)]);
        assert_eq!(measured.queues[0].moderated.unwrap().events, 2001);
        assert_eq!(measured.finding().unwrap().code, Code::ModerationExceeded);
    }

    #[test]
    fn a_control_within_the_bound_proves_nothing() {
        assert_eq!(code(2000, &[(1000, BUSY)]), Some(Code::ModerationInconclusive));
    }

    #[test]
    fn a_stall_does_not_pass_for_moderation() {
        assert_eq!(code(BUSY, &[(BUSY, BUSY), (900, 900)]), Some(Code::ModerationExceeded));
        assert_eq!(code(BUSY, &[(900, 900)]), Some(Code::ModerationInconclusive));
        assert_eq!(code(BUSY, &[(900, 900), (1000, BUSY)]), None);
    }

    #[test]
    fn silence_does_not_pass_for_moderation() {
        assert_eq!(code(BUSY, &[(0, BUSY)]), Some(Code::ModerationNoEvents));
    }

    #[test]
    fn blames_a_count_that_alone_exceeds_the_bound() {
        let hint = |count| measure(Some(count), BUSY, &[(BUSY / 8, BUSY)]).finding().unwrap().hint;
        assert!(hint(8).unwrap().contains("raise --cq-count"));
        assert!(hint(64).unwrap().contains("does not honour"));
    }
}
