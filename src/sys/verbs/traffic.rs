//! Moving bytes by every operation, comparing them, and timing them.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::launch;
use super::link::Link;
use super::memory::LARGEST;
use super::port::Port;
use super::queue_pair::SEND_DEPTH;
use super::terms::{Fault, Message, Operation, Path, Transport};
use crate::model::RdmaMtu;
use crate::sys::{Host, child};

const KINDS: [(Transport, Operation); 4] = [
    (Transport::Reliable, Operation::Send),
    (Transport::Reliable, Operation::Write),
    (Transport::Reliable, Operation::Read),
    (Transport::Datagram, Operation::Send),
];
const SMALL: u32 = 64;
const LATENCY_TIME: Duration = Duration::from_millis(20);
const BANDWIDTH_TIME: Duration = Duration::from_millis(50);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Traffic {
    pub mtu: RdmaMtu,
    pub transfers: Vec<Transfer>,
}

/// One operation on one transport.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transfer {
    pub transport: Transport,
    pub operation: Operation,
    /// The messages whose bytes were compared.
    pub sizes: Vec<u32>,
    /// The median time from posting a small message to its last completion.
    pub latency_microseconds: Option<f64>,
    /// With messages of the largest size.
    pub gigabits_per_second: Option<f64>,
}

/// Sends and compares messages of several sizes and, if `timed`, measures their speed.
pub fn exchange(host: &Host, path: &Path, timed: bool) -> Result<Traffic, Fault> {
    launch(host, path, Duration::ZERO, Exchange { path: path.clone(), timed })
}

#[derive(Serialize, Deserialize)]
pub struct Exchange {
    path: Path,
    timed: bool,
}

impl child::Task for Exchange {
    const NAME: &'static str = "verbs-traffic";
    type Reply = Result<Traffic, Fault>;

    fn perform(self) -> Self::Reply {
        let ports = Port::open_both(&self.path)?;
        let [Port { mtu, .. }, _] = ports;
        let mut pattern = Pattern::new();
        let mut transfers = Vec::new();
        for (transport, operation) in
            KINDS.into_iter().filter(|(own, _)| self.path.transports().contains(own))
        {
            let mut link = Link::connect(&ports, transport, &self.path)?;
            let message = |bytes| Message { transport, operation, bytes };
            let sizes = sizes(transport, mtu);
            for &bytes in &sizes {
                compare(&mut link, message(bytes), pattern.next(bytes))?;
            }
            let largest = message(sizes.last().copied().unwrap_or(SMALL));
            let latency = self.timed.then(|| latency(&mut link, message(SMALL))).transpose()?;
            let bandwidth = self.timed.then(|| bandwidth(&mut link, largest)).transpose()?;
            transfers.push(Transfer {
                transport,
                operation,
                sizes,
                latency_microseconds: latency,
                gigabits_per_second: bandwidth,
            });
        }
        Ok(Traffic { mtu, transfers })
    }
}

/// Rising, so that the first size to be lost shows what the path can carry.
fn sizes(transport: Transport, mtu: RdmaMtu) -> Vec<u32> {
    let mtu = mtu.bytes();
    let mut sizes = vec![1, SMALL, mtu / 2, mtu];
    // A datagram is a single packet.
    if transport == Transport::Reliable {
        sizes.extend([mtu + 1, LARGEST]);
    }
    sizes
}

/// Bytes that differ from message to message, so that stale ones cannot pass for new.
struct Pattern {
    bytes: Vec<u8>,
    inverse: Vec<u8>,
    used: usize,
}

impl Pattern {
    const SHIFTS: usize = 64;

    fn new() -> Self {
        let (mut bytes, mut inverse) = (Vec::new(), Vec::new());
        let mut word = 0x9e37_79b9_7f4a_7c15_u64;
        while bytes.len() < LARGEST as usize + Self::SHIFTS {
            word ^= word << 13;
            word ^= word >> 7;
            word ^= word << 17;
            bytes.extend_from_slice(&word.to_ne_bytes());
            inverse.extend_from_slice(&(!word).to_ne_bytes());
        }
        Self { bytes, inverse, used: 0 }
    }

    /// A message's bytes, and others that differ from them in every bit.
    fn next(&mut self, length: u32) -> [&[u8]; 2] {
        self.used = (self.used + 1) % Self::SHIFTS;
        let range = self.used..self.used + length as usize;
        [&self.bytes, &self.inverse].map(|bytes| bytes.get(range.clone()).unwrap_or(bytes))
    }
}

fn compare(link: &mut Link, message: Message, [bytes, inverse]: [&[u8]; 2]) -> Result<(), Fault> {
    let offset = link.arrival_offset();
    let is_read = message.operation == Operation::Read;
    let (source, target) =
        if is_read { (&link.receiver, &link.sender) } else { (&link.sender, &link.receiver) };
    source.memory.store(0, bytes);
    target.memory.store(offset, inverse);
    link.exchange(message, 1)?;
    if message.operation == Operation::Write {
        // Only a later receive completion promises that written bytes have reached memory.
        link.exchange(Message { operation: Operation::Send, bytes: 0, ..message }, 1)?;
    }
    let target = if is_read { &link.sender } else { &link.receiver };
    let arrived = target.memory.load(offset, bytes.len());
    if arrived == bytes {
        return Ok(());
    }
    let intact = arrived.iter().zip(bytes).take_while(|(arrived, sent)| arrived == sent).count();
    Err(Fault::Corrupt { message, how: format!("byte {intact} is not the one sent") })
}

fn latency(link: &mut Link, message: Message) -> Result<f64, Fault> {
    let (mut times, mut total) = (Vec::new(), Duration::ZERO);
    while total < LATENCY_TIME || times.len() < 5 {
        let time = link.exchange(message, 1)?;
        total += time;
        times.push(time);
    }
    times.sort_unstable();
    Ok(times.get(times.len() / 2).map_or(0.0, |median| median.as_nanos() as f64 / 1e3))
}

fn bandwidth(link: &mut Link, message: Message) -> Result<f64, Fault> {
    let (mut bits, mut total, mut batch) = (0.0, Duration::ZERO, 1);
    // Batches grow, as a full one takes a slow device far longer than we want to spend.
    while total < BANDWIDTH_TIME {
        total += link.exchange(message, batch)?;
        bits += 8.0 * f64::from(message.bytes) * f64::from(batch);
        batch = SEND_DEPTH.min(2 * batch);
    }
    Ok(bits / total.as_nanos() as f64)
}
