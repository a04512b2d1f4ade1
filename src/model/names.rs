//! Names that are checked once, when made, and are then safe in a path, a command or a message
//! to the kernel.

use std::borrow::Borrow;
use std::fmt::{self, Display};
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::text;

macro_rules! name {
    ($(#[$documentation:meta])* $name:ident, $noun:literal, $check:expr) => {
        $(#[$documentation])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(with = "String", inline)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(name: &str) -> Result<Self, String> {
                let check: fn(&str) -> Result<Arc<str>, String> = $check;
                check(name).map(Self).map_err(|cause| refusal(name, $noun, &cause))
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(name: String) -> Result<Self, String> {
                name.parse()
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl Borrow<str> for $name {
            fn borrow(&self) -> &str {
                &self.0
            }
        }

        impl Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

name!(
    /// The name of a network interface.
    InterfaceName,
    "an interface",
    |name| checked(name, 15, |c| !matches!(c, '/' | ':' | '\0' | ' ' | '\t'..='\r')).map(Arc::from)
);

name!(
    /// The name of an RDMA device.
    DeviceName,
    "an RDMA device",
    |name| checked(name, 63, |c| !matches!(c, '/' | '\0')).map(Arc::from)
);

name!(
    /// The name of a kernel module; `-` and `_` are the same.
    ModuleName,
    "a module",
    |name| plain(name, 55, "_-").map(|name| name.replace('-', "_").into())
);

name!(
    /// Who a config belongs to: letters, digits, `_`, `-` and `.`.
    Owner,
    "an owner",
    |name| plain(name, 63, "_-.").map(Arc::from)
);

name!(
    /// The name that `ip netns` shows.
    NamespaceName,
    "a network namespace",
    |name| plain(name, 255, "_-.:@+").map(Arc::from)
);

name!(
    /// Such as 0000:3b:00.0.
    PciAddress,
    "a PCI function",
    |name| pci_address(name).ok_or_else(|| "it is not a PCI address; write it like 0000:3b:00.0".to_owned())
);

/// As sysfs spells it. lspci leaves out the usual domain.
fn pci_address(typed: &str) -> Option<Arc<str>> {
    let typed = typed.trim().to_ascii_lowercase();
    let (slot, function) = typed.split_once('.')?;
    let [domain, bus, slot] = match slot.split(':').collect::<Vec<_>>()[..] {
        [bus, slot] => ["0000", bus, slot],
        [domain, bus, slot] => [domain, bus, slot],
        _ => return None,
    };
    let parts = [domain, bus, slot, function];
    (matches!(parts.map(str::len), [4..=8, 2, 2, 1])
        && parts.concat().bytes().all(|byte| byte.is_ascii_hexdigit()))
    .then(|| format!("{domain}:{bus}:{slot}.{function}").into())
}

impl PciAddress {
    /// Without the function's number.
    pub fn card(&self) -> &str {
        self.split('.').next().unwrap_or_default()
    }
}

impl InterfaceName {
    /// A name that rdmactl will give to an interface. The kernel would expand `%d`.
    pub fn chosen(name: &str) -> Result<Self, String> {
        let checked = match name {
            "all" | "default" => Err("sysctls use that word; choose another name".to_owned()),
            _ => plain(name, 15, "_-.+"),
        };
        checked.map(|name| Self(name.into())).map_err(|cause| refusal(name, "an interface", &cause))
    }
}

impl DeviceName {
    /// A name that rdmactl will give to a device. The kernel takes far more, and then truncates
    /// it, expands it, or hides the device from sysfs.
    pub fn chosen(name: &str) -> Result<Self, String> {
        plain(name, 63, "_-.:@+")
            .map(|name| Self(name.into()))
            .map_err(|cause| refusal(name, "an RDMA device", &cause))
    }
}

impl ModuleName {
    /// For names written in the source.
    pub fn known(name: &'static str) -> Self {
        Self(name.into())
    }

    pub fn ib_core() -> Self {
        Self::known("ib_core")
    }

    pub fn ipoib() -> Self {
        Self::known("ib_ipoib")
    }

    pub fn vlan() -> Self {
        Self::known("8021q")
    }

    pub fn rdma_cm() -> Self {
        Self::known("rdma_cm")
    }
}

impl Default for Owner {
    fn default() -> Self {
        Self("default".into())
    }
}

fn refusal(name: &str, noun: &str, cause: &str) -> String {
    format!("{:?} cannot be the name of {noun}: {cause}", text::shorten(name))
}

fn plain<'a>(name: &'a str, limit: usize, punctuation: &str) -> Result<&'a str, String> {
    let hint = || format!("use at most {limit} letters, digits and any of `{punctuation}`");
    if name.starts_with('-') {
        return Err(format!("commands would read its leading `-` as an option; {}", hint()));
    }
    checked(name, limit, |c| c.is_ascii_alphanumeric() || punctuation.contains(c))
        .map_err(|cause| format!("{cause}; {}", hint()))
}

fn checked(name: &str, limit: usize, allowed: impl Fn(char) -> bool) -> Result<&str, String> {
    match name.chars().find(|&character| !allowed(character)) {
        Some(character) => Err(format!("it holds {character:?}")),
        None if name.is_empty() => Err("it is empty".to_owned()),
        None if name == "." || name == ".." => Err("sysfs would take it for a folder".to_owned()),
        None if name.len() > limit => {
            Err(format!("it is {} bytes long and the limit is {limit}", name.len()))
        }
        None => Ok(name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_device_names_that_the_kernel_would_mangle() {
        for name in ["a/b", ".", "..", "rxe%d", "a b", "-x", "", "a\nb", &"x".repeat(64)] {
            assert!(DeviceName::chosen(name).is_err(), "{name:?}");
        }
        assert!(DeviceName::chosen(&"x".repeat(63)).is_ok());
        assert!(DeviceName::chosen("rxe_eth0.100").is_ok());
    }

    #[test]
    fn dashes_and_underscores_name_one_module() {
        assert_eq!("rdma-rxe".parse(), Ok(ModuleName::known("rdma_rxe")));
    }
}
