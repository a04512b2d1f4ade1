//! Proving with real traffic that each rail between two hosts works.

mod diagnosis;
mod idle;
mod local;
mod outcome;
mod sharing;
mod source;

use std::net::IpAddr;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

pub use outcome::{Rail, RailEnd};

use self::diagnosis::Context;
use self::local::Local;
use self::source::Sources;
use super::{Outcome, Verdict};
use crate::model::{Code, Finding, Kind, Topology, text};
use crate::sys::netlink::route;
use crate::sys::verbs::remote::{Deadlines, Entry, Job, Launcher, Role, Session};
use crate::sys::{Host, identity, verbs};

pub struct Request {
    pub task: Task,
    pub tcp_port: u16,
    /// How long to wait for the other host to start.
    pub wait: Duration,
    /// How long to wait for a message.
    pub patience: Duration,
    /// In Gb/s.
    pub min_rate: Option<f64>,
}

pub enum Task {
    Listen(Vec<IpAddr>),
    Connect(Vec<Destination>),
}

#[derive(Clone, Copy)]
pub struct Destination {
    /// None to have one chosen.
    pub from: Option<IpAddr>,
    pub to: IpAddr,
}

pub enum Progress<'a> {
    Doing(String),
    Done(&'a Rail, &'a Option<Finding>),
}

/// A rail, and why it failed.
type Tested = (Rail, Option<Finding>);

pub fn run(
    host: &Host,
    topology: &Topology,
    request: &Request,
    progress: &dyn Fn(Progress),
) -> Outcome {
    let prober = Prober { host, topology, request, start: Instant::now() };
    let tested = match &request.task {
        Task::Listen(addresses) => prober.listen(addresses, progress),
        Task::Connect(destinations) => prober.connect(destinations, progress),
    };
    let (rails, findings): (Vec<_>, Vec<_>) = tested.into_iter().unzip();
    Outcome {
        format: 1,
        host: identity::observe(host).hostname,
        status: rails.iter().map(|rail| rail.status).max().unwrap_or(Verdict::Failed),
        probes: Vec::new(),
        rails,
        findings: findings.into_iter().flatten().collect(),
    }
}

struct Prober<'a> {
    host: &'a Host,
    topology: &'a Topology,
    request: &'a Request,
    start: Instant,
}

impl Prober<'_> {
    /// On all addresses at once, as the peers may come in any order.
    fn listen(&self, addresses: &[IpAddr], progress: &dyn Fn(Progress)) -> Vec<Tested> {
        let (sender, receiver) = mpsc::channel();
        let mut tested: Vec<Tested> = Vec::new();
        let deadlines = Deadlines::new(addresses.len()).ok();
        thread::scope(|scope| {
            for (index, &address) in (0..).zip(addresses) {
                let own_sender = sender.clone();
                let deadline = deadlines.as_ref().map(|all| all.entry(index));
                let serve = move || {
                    let local = Local::find(self.topology, address, Code::ProbeCannotListen);
                    _ = own_sender.send(self.probe(address, local, Role::Listener, deadline));
                };
                if let Err(error) = thread::Builder::new().spawn_scoped(scope, serve) {
                    let message = format!("cannot start a thread: {error}");
                    let finding = Finding::unmet(Code::ProbeCannotListen, message);
                    _ = sender.send(Rail::new(address).with_result(Some(finding)));
                }
            }
            drop(sender);
            loop {
                let is_open = |own: &&IpAddr| tested.iter().all(|(rail, _)| rail.address != **own);
                let open = text::list(addresses.iter().filter(is_open));
                progress(Progress::Doing(format!("waiting for a peer on {open}")));
                let Ok((rail, finding)) = receiver.recv() else { break };
                progress(Progress::Done(&rail, &finding));
                tested.push((rail, finding));
            }
        });
        tested.sort_by_key(|(rail, _)| addresses.iter().position(|&own| own == rail.address));
        tested
    }

    /// One after another, so that a figure is that of one rail and not of a shared PCIe link.
    fn connect(&self, destinations: &[Destination], progress: &dyn Fn(Progress)) -> Vec<Tested> {
        let lookup =
            |from, to| self.host.route(|socket| route::lookup(socket, from, None, to)).ok();
        let open = destinations.iter().filter(|own| own.from.is_none()).map(|own| own.to);
        let sources = Sources::choose(self.topology, &lookup, &Vec::from_iter(open));
        let stated = destinations.iter().filter_map(|&Destination { from, to }| {
            Some((to, sources.stated(self.host, from?, to), false))
        });
        let chosen = sources.in_order().map(|(to, local)| (to, local, true));
        let mut tested: Vec<Tested> = Vec::new();
        for (to, local, is_chosen) in stated.chain(chosen) {
            progress(Progress::Doing(format!("probing {to}")));
            let (mut rail, mut finding) = self.probe(to, local, Role::Connector { to }, None);
            if is_chosen && finding.is_none() {
                let earlier = Vec::from_iter(tested.iter().map(|(rail, _)| rail));
                let shared = sharing::finding(&sources, &earlier, &rail);
                (rail, finding) = rail.with_result(shared);
            }
            progress(Progress::Done(&rail, &finding));
            tested.push((rail, finding));
        }
        tested.sort_by_key(|(rail, _)| destinations.iter().position(|own| own.to == rail.address));
        tested
    }

    /// `address` is the listener's.
    fn probe(
        &self,
        address: IpAddr,
        local: Result<Local, Finding>,
        role: Role,
        deadline: Option<Entry>,
    ) -> Tested {
        let local = match local {
            Ok(local) => local,
            Err(finding) => return Rail::new(address).with_result(Some(finding)),
        };
        let (rail, finding, device) = match self.session(&local, role, deadline) {
            Ok(session) => {
                let rail = Rail::of(address, &local, role, &session, self.topology);
                let Self { host, request, .. } = *self;
                let context = Context { host, request, role, local: &local, session: &session };
                (rail, context.finding(), context.target().name)
            }
            Err(finding) => (Rail::new(address), Some(finding), local.target.name),
        };
        rail.with_result(finding.map(|finding| finding.on(Kind::Device.id(device))))
    }

    fn session(
        &self,
        local: &Local,
        role: Role,
        deadline: Option<Entry>,
    ) -> Result<Session, Finding> {
        if let Some(obstacle) = local.target.obstacle(self.topology) {
            return Err(obstacle);
        }
        let launcher = match Launcher::prepare(self.host) {
            Ok(launcher) => launcher,
            Err(fault) => return Ok(fault.into()),
        };
        let closed = verbs::node_refusal(self.host, local.target.name);
        if let Some(failure) = closed.or_else(|| verbs::manager_refusal(self.host)) {
            return Err(super::diagnosis::closed_node(failure));
        }
        let Request { tcp_port, wait, patience, min_rate, .. } = *self.request;
        Ok(launcher.run(Job {
            role,
            host: identity::observe(self.host).hostname,
            address: local.address,
            interface: local.name.clone(),
            devices: local.devices(),
            tcp_port,
            wait: wait.saturating_sub(self.start.elapsed()),
            deadline,
            patience,
            min_rate,
            parent: std::process::id(),
        }))
    }
}
