//! Counting the events that one completion queue raises under constant traffic.

use std::time::{Duration, Instant};

use nix::errno::Errno;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::link::Link;
use super::port::Port;
use super::queue_pair::SEND_DEPTH;
use super::terms::{Fault, Message, Operation, Path, Side, Stage, Transport};
use super::{abi, launch};
use crate::model::ModerationLimits;
use crate::sys::{Host, child};

/// An event comes when either the period or the count is reached.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Moderation {
    pub period_microseconds: u16,
    /// None for the device's largest, so that the period alone decides.
    pub count: Option<u16>,
}

/// One stretch of traffic.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    pub transport: Transport,
    /// Whose completion queue is watched.
    pub side: Side,
    pub length: Duration,
    pub moderation: Option<Moderation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub events: u64,
    pub completions: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Counted {
    Tally(Tally),
    CannotModerate,
    Beyond(ModerationLimits),
}

pub fn count_events(host: &Host, path: &Path, window: Window) -> Result<Counted, Fault> {
    launch(host, path, window.length, Count { path: path.clone(), window })
}

#[derive(Serialize, Deserialize)]
pub struct Count {
    path: Path,
    window: Window,
}

impl child::Task for Count {
    const NAME: &'static str = "verbs-events";
    type Reply = Result<Counted, Fault>;

    fn perform(self) -> Self::Reply {
        let ports = Port::open_both(&self.path)?;
        let mut link = Link::connect(&ports, self.window.transport, &self.path)?;
        if let Some(Moderation { period_microseconds, count }) = self.window.moderation {
            let (queue, port) = link.queue(self.window.side);
            let limits = port.limits.moderation_limits();
            let count = count.or(limits.map(|limits| limits.count)).unwrap_or(u16::MAX);
            let exceeded = |limits: &ModerationLimits| {
                count > limits.count || period_microseconds > limits.period_microseconds
            };
            if let Some(limits) = limits.filter(exceeded) {
                return Ok(Counted::Beyond(limits));
            }
            match queue
                .moderate(abi::CqModeration { cq_count: count, cq_period: period_microseconds })
            {
                Err(failure) if failure.is(Errno::EOPNOTSUPP) || failure.is(Errno::ENOSYS) => {
                    return Ok(Counted::CannotModerate);
                }
                result => port.at(Stage::Moderate, "set moderation", result)?,
            }
        }
        tally(&mut link, self.window).map(Counted::Tally)
    }
}

/// Messages go one at a time, so that without moderation each can raise an event of its own.
fn tally(link: &mut Link, Window { transport, side, length, .. }: Window) -> Result<Tally, Fault> {
    let message = Message { transport, operation: Operation::Send, bytes: 0 };
    let other = if side == Side::Sender { Side::Receiver } else { Side::Sender };
    let arm = |link: &Link| {
        let (queue, port) = link.queue(side);
        port.at(Stage::Moderate, "ask for a completion event", queue.arm())
    };
    let mut tally = Tally::default();
    let mut undrained = 0;
    arm(link)?;
    let start = Instant::now();
    while start.elapsed() < length {
        if link.has_room() {
            link.post(message)?;
            undrained += 1;
        }
        if link.drain(other)? == 0 {
            std::thread::yield_now();
        }
        let (queue, port) = link.queue(side);
        let woken = port.at(Stage::Moderate, "read a completion event", queue.take_event())?;
        if woken {
            tally.events += 1;
            arm(link)?;
        }
        // Like a program that sleeps on the queue, we leave it alone until woken; but traffic
        // must not stop for want of an event.
        if woken || undrained >= SEND_DEPTH || !link.has_room() {
            tally.completions += link.drain(side)?;
            undrained = 0;
        }
    }
    tally.completions += link.drain(side)?;
    link.finish_sending()?;
    Ok(tally)
}
