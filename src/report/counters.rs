//! Ports' counters: as they stand, since a saved reading, or as rates.

use std::time::Duration;

use serde_json::{Value, json};

use super::metrics::{Metric, Metrics};
use super::table;
use crate::model::{
    Baseline, CounterKind, Device, DeviceName, Port, PortState, Rise, SavedCounters, Seen,
    Topology, is_saturated, text,
};

const EVENTS: Metric = ("port_events_total", "A counter of a port, by its name in sysfs.");
const RECEIVED: Metric = ("port_received_bytes_total", "The bytes that a port has received.");
const SENT: Metric = ("port_transmitted_bytes_total", "The bytes that a port has sent.");
const SATURATED: Metric = ("port_saturated", "1 for a fault counter that is stuck at its maximum.");
const ACTIVE: Metric = ("port_active", "Whether a port is active.");
const RATE: Metric = ("port_rate_bytes_per_second", "The rate of a port that has a link.");
const TIMED_OUT: Metric = ("adapter_timed_out", "Whether a device did not answer.");
const PCIE_ERRORS: Metric =
    ("pcie_errors_total", "The AER errors of an adapter or a bridge above it.");

/// The counters of traffic, each with the bytes or packets of one count. The first that a port has stands.
type Traffic = [(&'static str, u64); 2];
const BYTES: [Traffic; 2] =
    [[("port_rcv_data", 4), ("rx_bytes", 1)], [("port_xmit_data", 4), ("tx_bytes", 1)]];
const PACKETS: [[(&str, u64); 3]; 2] = [
    [("port_rcv_packets", 1), ("rx_pkts", 1), ("rcvd_pkts", 1)],
    [("port_xmit_packets", 1), ("tx_pkts", 1), ("sent_pkts", 1)],
];

struct Counted<'a> {
    name: &'a str,
    kind: CounterKind,
    value: &'a Seen<u64>,
    rise: Option<Rise>,
}

/// One port's counters, by kind.
struct Reading<'a> {
    device: &'a DeviceName,
    number: u32,
    port: &'a Port,
    counters: Vec<Counted<'a>>,
}

fn readings<'a>(topology: &'a Topology, since: Option<&SavedCounters>) -> Vec<Reading<'a>> {
    let read = |(device, own, number, port): (&'a DeviceName, &'a Device, u32, &'a Port)| {
        let baseline = Baseline::of(since, device, own, number);
        let counted = |(name, value): (&'a String, &'a Seen<u64>)| {
            let rise = value.get().map(|&value| baseline.rise(name, value));
            Counted { name, kind: CounterKind::of(name), value, rise }
        };
        let mut counters: Vec<_> = port.counters.get().into_iter().flatten().map(counted).collect();
        counters.sort_by_key(|own| own.kind);
        Reading { device, number, port, counters }
    };
    topology.ports().filter(|(_, own, ..)| own.timed_out.is_none()).map(read).collect()
}

impl Reading<'_> {
    fn traffic(&self, names: &[(&str, u64)]) -> Option<(Rise, u64)> {
        names.iter().find_map(|&(name, unit)| {
            Some((self.counters.iter().find(|own| own.name == name)?.rise?, unit))
        })
    }

    /// Received and sent bytes and packets, faults and congestion, each in a second.
    fn rates(&self, elapsed: Duration) -> [Option<f64>; 6] {
        let rate = |(rise, unit): (Rise, u64)| {
            rise.doubt.is_none().then(|| rise.by as f64 * unit as f64 / elapsed.as_secs_f64())
        };
        let [received, sent] = BYTES.map(|names| self.traffic(&names).and_then(rate));
        let [packets_in, packets_out] = PACKETS.map(|names| self.traffic(&names).and_then(rate));
        let sum = |picks: fn(CounterKind) -> bool| {
            let rises =
                self.counters.iter().filter(|own| picks(own.kind)).map(|own| rate((own.rise?, 1)));
            let rates: Vec<_> = rises.collect();
            let known: f64 = rates.iter().flatten().sum();
            (known > 0.0 || !(rates.is_empty() || rates.contains(&None))).then_some(known.abs())
        };
        let congestion = sum(|kind| kind == CounterKind::Congestion);
        [received, sent, packets_in, packets_out, sum(CounterKind::is_fault), congestion]
    }
}

/// Without `all`, it leaves out those that have not moved.
pub fn text(topology: &Topology, since: Option<&SavedCounters>, all: bool) -> String {
    let heading = ["DEVICE", "PORT", "KIND", "COUNTER", "VALUE"].into_iter();
    let mut rows =
        vec![heading.chain(since.map(|_| "RISE")).map(str::to_owned).collect::<Vec<_>>()];
    let (mut still, mut notes) = (0, String::new());
    for Reading { device, number, counters, .. } in readings(topology, since) {
        if counters.is_empty() {
            notes += &format!("{} port {number} has no counters.\n", text::printable(device));
        }
        for Counted { name, kind, value, rise } in counters {
            if !all && rise == Some(Rise { by: 0, doubt: None }) {
                still += 1;
                continue;
            }
            let value = match value.known() {
                Ok(&value) if is_saturated(name, value) => format!("{value} (its maximum)"),
                Ok(value) => value.to_string(),
                Err(reason) => format!("unknown: {reason}"),
            };
            let describe =
                |own: Rise| own.doubt.map_or(own.to_string(), |reason| format!("{own}: {reason}"));
            let rise = since.map(|_| rise.map(describe).unwrap_or_default());
            let cells = [
                device.to_string(),
                number.to_string(),
                kind.name().to_owned(),
                name.to_owned(),
                value,
            ];
            rows.push(cells.into_iter().chain(rise).collect());
        }
    }
    if topology.devices.is_empty() {
        notes += "No RDMA devices.\n";
    }
    if still > 0 {
        let state = if since.is_some() { "not risen" } else { "stayed at 0" };
        let has = if still == 1 { "has" } else { "have" };
        notes += &format!("{} {has} {state}; --all shows each.\n", text::count(still, "counter"));
    }
    if rows.len() > 1 { table::render(&rows) + &notes } else { notes }
}

pub fn rates(topology: &Topology, before: &SavedCounters, elapsed: Duration) -> String {
    let heading = [
        "DEVICE",
        "PORT",
        "RX GBIT/S",
        "TX GBIT/S",
        "RX PACKETS/S",
        "TX PACKETS/S",
        "FAULTS/S",
        "CONGESTION/S",
    ];
    let mut rows = vec![heading.map(str::to_owned).to_vec()];
    for reading in readings(topology, Some(before)) {
        let cells = reading.rates(elapsed).into_iter().enumerate().map(|(column, rate)| {
            match (column, rate) {
                (_, None) => String::new(),
                (0 | 1, Some(bytes)) => format!("{:.3}", bytes * 8e-9),
                (2 | 3, Some(rate)) => format!("{rate:.0}"),
                (_, Some(rate)) => format!("{rate:.1}"),
            }
        });
        rows.push(
            [reading.device.to_string(), reading.number.to_string()]
                .into_iter()
                .chain(cells)
                .collect(),
        );
    }
    table::render(&rows) + "\n"
}

/// What is unknown is null. With `elapsed`, each port has its rates too.
pub fn json(
    host: &str,
    topology: &Topology,
    since: Option<&SavedCounters>,
    elapsed: Option<Duration>,
) -> Value {
    const RATES: [&str; 6] =
        ["rx_bytes", "tx_bytes", "rx_packets", "tx_packets", "faults", "congestion"];
    let counter = |own: &Counted<'_>| {
        let saturated = own.value.get().is_some_and(|&value| is_saturated(own.name, value));
        let mut fields =
            json!({"kind": own.kind, "value": own.value.get(), "saturated": saturated});
        if since.is_some() {
            fields["rise"] = json!(own.rise.map(|rise| rise.by));
            fields["may_be_more"] = json!(own.rise.and_then(|rise| rise.doubt));
        }
        (own.name.to_owned(), fields)
    };
    let port = |reading: &Reading<'_>| {
        let counters = Value::from_iter(reading.counters.iter().map(counter));
        let mut port =
            json!({"device": reading.device, "port": reading.number, "counters": counters});
        if let Some(elapsed) = elapsed {
            port["per_second"] = RATES.into_iter().zip(reading.rates(elapsed)).collect();
        }
        port
    };
    let silent = topology.devices.iter().filter_map(|(name, own)| own.timeout(name));
    json!({
        "format": super::json::FORMAT,
        "host": Some(host).filter(|name| !name.is_empty()),
        "ports": Value::from_iter(readings(topology, since).iter().map(port)),
        "findings": Vec::from_iter(silent),
    })
}

#[derive(Default)]
pub struct Prometheus(Metrics);

impl Prometheus {
    pub fn add(&mut self, host: &str, topology: &Topology) {
        let (metrics, host) = (&mut self.0, ("host", host));
        for (name, own) in &topology.devices {
            let device = ("device", name.as_str());
            metrics.add(TIMED_OUT, &[host, device], own.timed_out.is_some().into());
            for function in own
                .pcie
                .get()
                .filter(|_| own.is_physical())
                .into_iter()
                .flat_map(|path| path.functions())
            {
                for (severity, count) in function.aer.into_iter().flat_map(|aer| aer.by_severity())
                {
                    let labels =
                        [host, device, ("address", &function.address), ("severity", severity)];
                    metrics.add(PCIE_ERRORS, &labels, count);
                }
            }
        }
        for reading in readings(topology, None) {
            let (number, port) = (reading.number.to_string(), reading.port);
            let place = [host, ("device", reading.device), ("port", &number)];
            if let Some(&state) = port.state.get() {
                metrics.add(ACTIVE, &place, (state == PortState::Active).into());
            }
            if !port.is(PortState::Down)
                && let Some(rate) = port.rate.get()
            {
                metrics.add(RATE, &place, (rate * 1e9 / 8.0) as u64);
            }
            for (metric, names) in [RECEIVED, SENT].into_iter().zip(BYTES) {
                if let Some((count, unit)) = reading.traffic(&names) {
                    metrics.add(metric, &place, count.by.saturating_mul(unit));
                }
            }
            for Counted { name, kind, value, .. } in reading.counters {
                let Some(&value) = value.get() else { continue };
                let labels = [&place[..], &[("counter", name)]].concat();
                if kind.is_fault() && is_saturated(name, value) {
                    metrics.add(SATURATED, &labels, 1);
                }
                metrics.add(EVENTS, &[&labels[..], &[("kind", kind.name())]].concat(), value);
            }
        }
    }

    pub fn render(&self) -> String {
        self.0.render()
    }
}
