//! Settings of the whole host: the RDMA namespace mode, locked memory and sysctls.

pub mod memlock;
mod netns;
mod spec;
pub mod sysctl;

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::spec::{NetnsMode, Spec, validate};
use super::common::declared::Declared;
use super::common::file::FileOperation;
use super::common::value::KernelValue;
use crate::model::{self, Context, Draft, Failure, Observing, Position, SysctlName};
use crate::sys::Host;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observed {
    pub netns: netns::Observed,
    pub memlock: Option<memlock::Observed>,
    pub sysctls: sysctl::Observed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {}

/// Other sections can declare sysctls and the namespace mode too, so those come apart.
pub fn observe(
    host: &Host,
    spec: Option<&Spec>,
    sysctls: &[(SysctlName, Declared<KernelValue>)],
    netns_mode: Option<NetnsMode>,
    observing: Observing<'_>,
) -> Observed {
    let limit = spec.and_then(|spec| spec.memlock);
    Observed {
        netns: netns::observe(host, netns_mode, observing.everything),
        memlock: (observing.everything || limit.is_some()).then(|| memlock::observe(host, limit)),
        sysctls: sysctl::observe(host, sysctls, observing),
    }
}

pub fn plan<Op: From<Operation> + From<FileOperation>>(
    _spec: Option<&Spec>,
    _observed: &Observed,
    _context: Context<'_>,
    _draft: &mut Draft<Op>,
) {
}

/// The section that describes this host, if there is anything to say.
pub fn export(observed: &Observed) -> Option<Value> {
    let is_exclusive = observed.netns.mode.get() == Some(&NetnsMode::Exclusive);
    let limit = observed.memlock.as_ref().and_then(memlock::Observed::configured);
    let fields = [
        ("netns-mode", is_exclusive.then(|| NetnsMode::Exclusive.to_string().into())),
        ("memlock", limit.map(|limit| limit.to_string().into())),
        ("sysctl", sysctl::export(&observed.sysctls)),
    ];
    let stated = fields.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?)));
    Some(stated.collect::<Map<_, _>>()).filter(|fields| !fields.is_empty()).map(Value::from)
}

impl Display for Operation {
    fn fmt(&self, _formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {}
    }
}

impl model::Operation<Host> for Operation {
    fn position(&self, _host: &Host) -> Result<Position, Failure> {
        match *self {}
    }

    fn run(&self, _host: &Host) -> Result<(), Failure> {
        match *self {}
    }
}
