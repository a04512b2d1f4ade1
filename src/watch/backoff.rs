//! Leaving a repair alone for a while, when it fails or another manager keeps undoing it.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::subject::Subject;

/// This many repairs in a row are made at once.
const FREE_REPAIRS: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// A repair that is not needed again for this long has held.
const TRUCE: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Backoff(BTreeMap<Subject, Streak>);

struct Streak {
    repairs: u32,
    /// The index of the interface beneath. With a new one, the loss was hotplug and not another manager.
    interface: Option<String>,
    paused_until: Instant,
}

impl Backoff {
    /// Gives the pause that now begins, if one does.
    pub fn repaired(
        &mut self,
        subject: Subject,
        interface: Option<String>,
        now: Instant,
    ) -> Option<Duration> {
        Some(self.extend(subject, interface, now, 1)).filter(|pause| !pause.is_zero())
    }

    /// A failure rolls the other repairs back, so it is paused from the first time.
    pub fn failed(
        &mut self,
        subject: Subject,
        interface: Option<String>,
        now: Instant,
    ) -> Duration {
        self.extend(subject, interface, now, FREE_REPAIRS)
    }

    pub fn is_paused(
        &self,
        subject: &Subject,
        interface: impl FnOnce() -> Option<String>,
        now: Instant,
    ) -> bool {
        self.0
            .get(subject)
            .is_some_and(|streak| now < streak.paused_until && streak.interface == interface())
    }

    /// When the first pause that lasts beyond `now` ends.
    pub fn next_retry(&self, now: Instant) -> Option<Instant> {
        self.0.values().map(|streak| streak.paused_until).filter(|&until| until > now).min()
    }

    pub fn forget_settled(&mut self, now: Instant) {
        self.0.retain(|_, streak| now < streak.paused_until + TRUCE);
    }

    fn extend(
        &mut self,
        subject: Subject,
        interface: Option<String>,
        now: Instant,
        at_least: u32,
    ) -> Duration {
        let earlier = self.0.get(&subject).filter(|streak| streak.interface == interface);
        let repairs = earlier.map_or(0, |streak| streak.repairs).saturating_add(1).max(at_least);
        let pause = repairs.checked_sub(FREE_REPAIRS).map_or(Duration::ZERO, |doublings| {
            FIRST_PAUSE.saturating_mul(2u32.saturating_pow(doublings)).min(LONGEST_PAUSE)
        });
        self.0.insert(subject, Streak { repairs, interface, paused_until: now + pause });
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    fn subject(name: &str) -> Subject {
        Subject { resource: Kind::Interface.id(name), field: Some("mtu".to_owned()) }
    }

    #[test]
    fn pauses_double_up_to_an_hour() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let pauses: Vec<_> = (0..100)
            .map(|_| {
                backoff.repaired(subject("eth0"), None, now).map_or(0, |pause| pause.as_secs())
            })
            .collect();
        assert_eq!(pauses[..8], [0, 0, 0, 0, 10, 20, 40, 80]);
        assert_eq!(pauses[99], 3600);
        assert!(backoff.is_paused(&subject("eth0"), || None, now));
        assert!(!backoff.is_paused(&subject("eth1"), || None, now));
    }

    #[test]
    fn a_new_interface_ends_the_pause_and_the_streak() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        let index = |number: u32| Some(number.to_string());
        assert_eq!(backoff.failed(subject("va"), index(7), now), FIRST_PAUSE);
        assert_eq!(backoff.next_retry(now), Some(now + FIRST_PAUSE));
        assert!(!backoff.is_paused(&subject("va"), || index(8), now));
        assert_eq!(backoff.repaired(subject("va"), index(8), now), None);
    }

    #[test]
    fn a_repair_that_has_held_is_forgotten() {
        let (mut backoff, now) = (Backoff::default(), Instant::now());
        backoff.failed(subject("eth0"), None, now);
        let later = now + FIRST_PAUSE + TRUCE;
        backoff.forget_settled(later);
        assert_eq!(backoff.repaired(subject("eth0"), None, later), None);
    }
}
