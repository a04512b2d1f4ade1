//! The connection manager's defaults for a RoCE port, which rdma_cm keeps in configfs.

use nix::errno::Errno;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Failure, Finding, LinkLayer, Seen, SoftwareType, Target, text};
use crate::settings::{Port, Reading, Setting, Subject};
use crate::sys::Host;
use crate::sys::configfs::RdmaCm;

const MODE: &str = "default_roce_mode";
const TOS: &str = "default_roce_tos";

/// What the connection manager uses on a RoCE port where a program does not choose.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Roce {
    /// The RoCE version of new connections.
    pub mode: Option<RoceMode>,
    /// The type-of-service byte of new connections: four times the DSCP, plus the ECN bits.
    pub tos: Option<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case", try_from = "String")]
#[schemars(!try_from)]
pub enum RoceMode {
    V1,
    V2,
}

impl Setting for Roce {
    type Target = Port;
    const KEY: &str = "roce";
    const MODULE: Option<&str> = Some("rdma_cm");
    const UNSUPPORTED: Code = Code::RoceUnsupported;

    fn read(host: &Host, at: &Port) -> Seen<Reading<Self>> {
        if RdmaCm::is_unloaded(host) {
            return Seen::Absent;
        }
        let read = || {
            let configfs = RdmaCm::open(host)?;
            let folder = configfs.device(&at.device)?;
            let mode = folder.get(at.number, MODE).parse(|text| text.to_owned().try_into().ok());
            let tos = folder.get(at.number, TOS).parse(|text| text.parse().ok());
            let (mode, tos) =
                (mode.known().map_err(Failure::new)?, tos.known().map_err(Failure::new)?);
            Ok::<_, Failure>(Self { mode: Some(*mode), tos: Some(*tos) }.into())
        };
        match read() {
            // rdma_cm skips a device that has no RoCE.
            Err(failure) if failure.is(Errno::ENODEV) => Seen::Absent,
            read => read.into(),
        }
    }

    fn write(&self, host: &Host, at: &Port) -> Result<(), Failure> {
        let configfs = RdmaCm::open(host)?;
        let folder = configfs.device(&at.device)?;
        if let Some(mode) = self.mode {
            let name = if mode == RoceMode::V1 { "IB/RoCE v1" } else { "RoCE v2" };
            folder.set(at.number, MODE, name).map_err(|failure| {
                match failure.is(Errno::EINVAL) {
                    true => Failure::new(format!("the port does not speak {name}")),
                    false => failure,
                }
            })?;
        }
        self.tos.map_or(Ok(()), |tos| folder.set(at.number, TOS, &tos.to_string()))
    }

    fn initial(subject: Subject<'_>) -> Option<Self> {
        // An adapter that lacks v2 starts with v1.
        Some(Self { mode: subject.device?.software.get().map(|_| RoceMode::V2), tos: Some(0) })
    }

    fn is_chosen(&self, _subject: Subject<'_>) -> Option<bool> {
        Some((self.mode, self.tos) != (Some(RoceMode::V2), Some(0)))
    }

    /// A port whose link layer cannot be read may be a RoCE port.
    fn obstacle(Subject { target, device, .. }: Subject<'_>) -> Option<Finding> {
        let (Target::Port(name, number), device) = (target, device?) else { return None };
        let layer = device.ports.get(number)?.link_layer.get();
        let hint = match () {
            () if device.raw_ethernet => {
                "in switchdev mode, or with RoCE turned off, it has none; declare `roce` for its virtual functions"
            }
            () if device.is_iwarp() || layer.is_some_and(|own| *own != LinkLayer::Ethernet) => {
                "`roce` is not for InfiniBand, iWARP or EFA; remove it, or narrow the entry"
            }
            () => return None,
        };
        Some(
            Finding::blocker(Code::RoceUnsupported, format!("{name} has no RoCE port {number}"))
                .hint(hint),
        )
    }

    fn check(&self, subject: Subject<'_>) -> Vec<(&'static str, Finding)> {
        let is_rxe = subject.device.is_some_and(|own| own.software == Seen::Is(SoftwareType::Rxe));
        let name = subject.target.device().filter(|_| is_rxe && self.mode == Some(RoceMode::V1));
        Vec::from_iter(name.map(|name| {
            let message = format!("{name} is Soft-RoCE, which speaks only RoCE v2");
            ("mode", Finding::blocker(Code::RoceUnsupported, message).hint("declare `mode: v2`"))
        }))
    }
}

/// Takes the spellings of configfs and of `cma_roce_mode` too.
impl TryFrom<String> for RoceMode {
    type Error = String;

    fn try_from(typed: String) -> Result<Self, String> {
        let bare = typed.to_ascii_lowercase().replace([' ', '-', '_'], "");
        match bare.trim_start_matches("ib/").trim_start_matches("roce") {
            "v1" | "1" => Ok(Self::V1),
            "v2" | "2" => Ok(Self::V2),
            _ => Err(format!("{:?} is not a RoCE mode; use v1 or v2", text::shorten(&typed))),
        }
    }
}
