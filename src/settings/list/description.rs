//! A device's node description, by which a subnet manager and `ibnetdiscover` name it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{
    Code, DeviceName, Failure, Finding, Seen, Severity, SoftwareType, placeholders, text,
};
use crate::settings::{Reading, Setting, Subject};
use crate::sys::Host;

/// What rdma-ndd writes, unless it is told otherwise.
pub const OF_RDMA_NDD: &str = "{hostname} {name}";
const IB_DEVICE_NODE_DESC_MAX: usize = 64;
/// Drivers of PCI functions whose RDMA driver cannot change it.
const WITHOUT: [&str; 6] = ["efa", "erdma", "i40e", "ice", "idpf", "mana"];

/// The node description, of at most 64 bytes. It may hold `{hostname}`, `{name}` and `{index}`.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Description(String);

impl Description {
    /// What is wrong with it on any host.
    pub fn validate(&self) -> Option<Finding> {
        let filled = placeholders::with_index(&self.0, 0).map_err(|refusal| Finding {
            code: Code::InvalidValue,
            ..Finding::refused_name(&refusal)
        });
        let filled = filled.map(|own| Self(own.replace("{hostname}", "x").replace("{name}", "x")));
        let fault = filled.map_or_else(Some, |own| own.fault(&self.0));
        fault.map(|own| Finding { severity: Severity::Error, ..own })
    }

    fn fault(&self, shown: &str) -> Option<Finding> {
        let placeholder = self.0.split('{').skip(1).find_map(|rest| Some(rest.split_once('}')?.0));
        let (fault, hint) = match placeholder {
            Some(word) => (
                format!("has {{{word}}}, which is not a placeholder"),
                "use {hostname}, {name} or {index}",
            ),
            _ if self.0.len() > IB_DEVICE_NODE_DESC_MAX => (
                format!(
                    "is {} bytes long, and the kernel keeps {IB_DEVICE_NODE_DESC_MAX}",
                    self.0.len()
                ),
                "shorten it",
            ),
            _ if self.0.trim() != self.0 || self.0.chars().any(text::is_unprintable) => (
                "is not one plain line".to_owned(),
                "write it with no space around it, and no control character",
            ),
            _ => return None,
        };
        let message = format!("the description {:?} {fault}", text::shorten(shown));
        Some(Finding::blocker(Code::InvalidValue, message).hint(hint))
    }

    pub fn is_that_of_rdma_ndd(&self) -> bool {
        self.0 == OF_RDMA_NDD
    }
}

fn path(device: &DeviceName) -> String {
    format!("/sys/class/infiniband/{device}/node_desc")
}

impl Setting for Description {
    type Target = DeviceName;
    const KEY: &str = "description";
    const HAS_PLACEHOLDERS: bool = true;

    fn read(host: &Host, at: &DeviceName) -> Seen<Reading<Self>> {
        host.attribute(path(at)).map(|text| Self(text).into())
    }

    /// A newline would become a part of it.
    fn write(&self, host: &Host, at: &DeviceName) -> Result<(), Failure> {
        host.set_attribute_ending(path(at), &self.0, "\0")
    }

    fn initial(subject: Subject<'_>) -> Option<Self> {
        (subject.device?.software == Seen::Is(SoftwareType::Rxe)).then(|| Self("rxe".to_owned()))
    }

    /// An adapter starts with its maker's words, which do not name the device.
    fn is_chosen(&self, subject: Subject<'_>) -> Option<bool> {
        let is_hardware = subject.device?.software.get().is_none();
        is_hardware.then(|| {
            subject
                .target
                .device()
                .is_some_and(|name| self.0.split(' ').any(|word| word == &**name))
        })
    }

    fn obstacle(Subject { target, device, .. }: Subject<'_>) -> Option<Finding> {
        let lacks_it = device?.software == Seen::Is(SoftwareType::Siw)
            || device?.driver.as_deref().is_some_and(|own| WITHOUT.contains(&own));
        lacks_it.then(|| {
            Finding::blocker(
                Code::SettingUnsupported,
                format!("the driver of {target} keeps its own description"),
            )
            .hint("remove `description`, or narrow the entry")
        })
    }

    fn check(&self, _subject: Subject<'_>) -> Vec<(&'static str, Finding)> {
        Vec::from_iter(self.fault(&self.0).map(|finding| ("", finding)))
    }
}
