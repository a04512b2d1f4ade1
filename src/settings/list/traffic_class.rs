//! The ToS that NVIDIA's OFED forces on all of a port's traffic.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::VariantArray;

use super::roce::Roce;
use crate::model::{Failure, Finding, Seen};
use crate::settings::{NumberOr, Port, Reading, Setting, Subject};
use crate::sys::Host;

/// With NVIDIA's OFED: the ToS of all RoCE traffic, whatever programs ask for; or `none`.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct TrafficClass(pub NumberOr<Unset, 255>);

#[derive(Clone, Copy, Debug, PartialEq, Eq, VariantArray, strum::Display)]
#[strum(serialize_all = "kebab-case")]
pub enum Unset {
    None,
}

fn path(Port { device, number }: &Port) -> String {
    format!("/sys/class/infiniband/{device}/tc/{number}/traffic_class")
}

impl Setting for TrafficClass {
    type Target = Port;
    const KEY: &str = "traffic-class";

    /// Further lines are rules for single addresses.
    fn read(host: &Host, at: &Port) -> Seen<Reading<Self>> {
        host.attribute(path(at)).parse(|text| {
            let global = text.lines().find_map(|line| line.strip_prefix("Global tclass="));
            let class = global.map_or(Some(NumberOr::Word(Unset::None)), |number| {
                number.trim().parse::<u8>().ok().map(|own| NumberOr::Number(own.into()))
            });
            Some(Self(class?).into())
        })
    }

    fn write(&self, host: &Host, at: &Port) -> Result<(), Failure> {
        host.set_attribute(path(at), &self.0.number().map_or(-1, i64::from).to_string())
    }

    fn initial(_subject: Subject<'_>) -> Option<Self> {
        Some(Self(NumberOr::Word(Unset::None)))
    }

    fn obstacle(subject: Subject<'_>) -> Option<Finding> {
        let finding = Roce::obstacle(subject)?;
        Some(finding.hint("`traffic-class` is only for RoCE; remove it, or narrow the entry"))
    }
}
