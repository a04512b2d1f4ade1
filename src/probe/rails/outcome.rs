//! What a probe between two hosts found for one address. This is also the shape of its JSON.

use std::net::IpAddr;

use schemars::JsonSchema;
use serde::Serialize;

use super::local::{self, Local};
use crate::model::{Code, DeviceName, Finding, InterfaceName, Severity, Topology, text};
use crate::probe::Verdict;
use crate::sys::verbs::remote::{Figures, Greeting, Protocol, Role, Session};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Rail {
    /// The listener's.
    pub address: IpAddr,
    pub status: Verdict,
    /// The code of the finding that says why it failed.
    #[schemars(with = "Option<String>")]
    pub cause: Option<Code>,
    /// Null if the probe stopped before that side was known.
    pub connector: Option<RailEnd>,
    pub listener: Option<RailEnd>,
    /// Both addresses are this host's, so the traffic may not have crossed a link.
    pub within_host: bool,
    #[serde(flatten)]
    pub figures: Figures,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct RailEnd {
    pub host: String,
    pub address: IpAddr,
    pub interface: InterfaceName,
    pub device: DeviceName,
    pub port: u32,
    pub protocol: Protocol,
}

impl Rail {
    /// One on which nothing was sent.
    pub(super) fn new(address: IpAddr) -> Self {
        Self {
            address,
            status: Verdict::Failed,
            cause: None,
            connector: None,
            listener: None,
            within_host: false,
            figures: Figures::default(),
        }
    }

    pub(super) fn of(
        address: IpAddr,
        local: &Local,
        role: Role,
        session: &Session,
        topology: &Topology,
    ) -> Self {
        let own = session.own.as_ref().map(|own| RailEnd::new(local.address, own));
        let peer = session.peer_address.zip(session.peer.as_ref());
        let peer = peer.map(|(address, peer)| RailEnd::new(address, peer));
        let within_host = peer.as_ref().is_some_and(|peer| local::is_own(topology, peer.address));
        let (connector, listener) = match role {
            Role::Connector { .. } => (own, peer),
            Role::Listener => (peer, own),
        };
        Self { connector, listener, within_host, figures: session.figures, ..Self::new(address) }
    }

    /// It has passed if the finding is at most a warning. That comes back with the address in its
    /// message.
    pub(super) fn with_result(self, cause: Option<Finding>) -> (Self, Option<Finding>) {
        let code =
            cause.as_ref().filter(|own| own.severity != Severity::Warning).map(|own| own.code);
        let status = match code {
            None => Verdict::Passed,
            Some(Code::ProbeUnsupported) => Verdict::Unsupported,
            Some(_) => Verdict::Failed,
        };
        let named = |cause: Finding| Finding {
            message: format!("{}: {}", self.address, cause.message),
            ..cause
        };
        let finding = cause.map(named);
        (Self { status, cause: code, ..self }, finding)
    }
}

impl RailEnd {
    fn new(address: IpAddr, greeting: &Greeting) -> Self {
        Self {
            host: text::shorten(&greeting.host).into_owned(),
            address,
            interface: greeting.interface.clone(),
            device: greeting.device.clone(),
            port: greeting.port.into(),
            protocol: greeting.protocol,
        }
    }
}
