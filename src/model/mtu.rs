//! The five MTUs that RDMA knows, and how they follow from an interface's.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(try_from = "u32")]
#[schemars(with = "u32", extend("enum" = [256, 512, 1024, 2048, 4096]))]
pub struct RdmaMtu(u32);

impl RdmaMtu {
    const ALL: [u32; 5] = [256, 512, 1024, 2048, 4096];

    pub fn bytes(self) -> u32 {
        self.0
    }

    /// What the kernel derives when `overhead` bytes of each packet are headers.
    pub fn carried_by(interface_mtu: u32, overhead: u32) -> Self {
        let room = interface_mtu.saturating_sub(overhead);
        Self(Self::ALL.into_iter().rfind(|&mtu| mtu <= room).unwrap_or(Self::ALL[0]))
    }

    /// The least interface MTU whose packets hold this much.
    pub fn interface_mtu(self, overhead: u32) -> u32 {
        self.0 + overhead
    }
}

impl TryFrom<u32> for RdmaMtu {
    type Error = String;

    fn try_from(bytes: u32) -> Result<Self, String> {
        if Self::ALL.contains(&bytes) {
            return Ok(Self(bytes));
        }
        Err(format!(
            "{bytes} is not an RDMA MTU; use 256, 512, 1024, 2048 or 4096 (an interface's MTU goes under `interfaces`)"
        ))
    }
}

impl Display for RdmaMtu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn follows_the_thresholds_measured_on_rxe() {
        let measured = [(0, 256), (591, 256), (592, 512), (1103, 512), (1104, 1024), (2127, 1024)];
        for (interface, rdma) in
            measured.into_iter().chain([(2128, 2048), (4175, 2048), (4176, 4096)])
        {
            assert_eq!(RdmaMtu::carried_by(interface, 80).bytes(), rdma, "{interface}");
        }
    }
}
