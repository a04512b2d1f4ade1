//! The name of a file below /proc/sys, in any of its spellings.

use std::fmt::{self, Display};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{InterfaceName, IpVersion, text};

/// Holds the path below /proc/sys, which cannot lead out of it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct SysctlName(String);

/// The parts of `net.FAMILY.TABLE.INTERFACE.LEAF`. The interface may be `all` or `default`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PerInterface<'a> {
    pub family: &'a str,
    pub table: &'a str,
    pub interface: &'a str,
    pub leaf: &'a str,
}

impl PerInterface<'_> {
    pub fn name(self) -> Result<SysctlName, String> {
        let Self { family, table, interface, leaf } = self;
        if !leaf.chars().all(|character| character.is_ascii_alphanumeric() || character == '_') {
            let shown = text::shorten(leaf);
            return Err(format!("{shown:?} is not a sysctl; give its last part, like rp_filter"));
        }
        format!("net/{family}/{table}/{interface}/{leaf}").parse()
    }
}

impl SysctlName {
    /// `net.FAMILY.conf.INTERFACE.LEAF`.
    pub fn of_interface(family: &str, interface: &str, leaf: &str) -> Result<Self, String> {
        PerInterface { family, table: "conf", interface, leaf }.name()
    }

    pub fn path(&self) -> String {
        format!("/proc/sys/{}", self.0)
    }

    /// Its folder's path, and its name in that.
    pub fn split(&self) -> (String, &str) {
        let (folder, leaf) = self.0.rsplit_once('/').unwrap_or(("", &self.0));
        (format!("/proc/sys/{folder}"), leaf)
    }

    pub fn per_interface(&self) -> Option<PerInterface<'_>> {
        match self.0.split('/').collect::<Vec<_>>()[..] {
            ["net", family, table @ ("conf" | "neigh"), interface, leaf] => {
                Some(PerInterface { family, table, interface, leaf })
            }
            // The kernel has two files for this one setting.
            ["net", family @ "ipv4", "ip_forward"] => {
                Some(PerInterface { family, table: "conf", interface: "all", leaf: "forwarding" })
            }
            _ => None,
        }
    }

    /// The one interface that it is about.
    pub fn interface(&self) -> Option<InterfaceName> {
        match self.per_interface()?.interface {
            "all" | "default" => None,
            name => name.parse().ok(),
        }
    }

    /// `net.ipv6.conf.INTERFACE.LEAF`, for a leaf written in the source.
    pub fn ipv6(interface: &str, leaf: &'static str) -> Self {
        Self(format!("net/ipv6/conf/{interface}/{leaf}"))
    }

    /// The version of IP whose end on an interface takes this sysctl along.
    pub fn version(&self) -> Option<IpVersion> {
        let family = self.per_interface()?.family;
        IpVersion::ALL.into_iter().find(|version| version.family() == family)
    }

    pub fn is_ipv6_mtu(&self) -> bool {
        self.interface().is_some_and(|interface| *self == Self::ipv6(&interface, "mtu"))
    }

    /// The same sysctl of another interface, or of `default`.
    pub fn on_interface(&self, interface: &str) -> Self {
        let moved = self.per_interface().map(|parts| PerInterface { interface, ..parts }.name());
        moved.and_then(Result::ok).unwrap_or_else(|| self.clone())
    }

    /// The sysctls that the kernel may overwrite when this one is written.
    pub fn followers<'a>(&self, interfaces: impl Iterator<Item = &'a InterfaceName>) -> Vec<Self> {
        const COPIED: [&str; 3] = ["disable_ipv6", "addr_gen_mode", "ignore_routes_with_linkdown"];
        let Some(parts) = self.per_interface() else { return Vec::new() };
        let spreads = match (parts.family, parts.table, parts.interface) {
            (_, "conf", "all") => {
                parts.leaf == "forwarding"
                    || (parts.family == "ipv6" && COPIED.contains(&parts.leaf))
            }
            // These reach each interface on which nobody has set them.
            ("ipv4", _, "default") => {
                parts.leaf != "forwarding" && !parts.leaf.starts_with("gc_thresh")
            }
            _ => false,
        };
        if !spreads {
            return Vec::new();
        }
        let interfaces = ["default"].into_iter().chain(interfaces.map(InterfaceName::as_str));
        let others = interfaces.filter(|interface| *interface != parts.interface);
        let redirects = ((parts.family, parts.leaf) == ("ipv4", "forwarding"))
            .then_some(PerInterface { leaf: "accept_redirects", ..parts });
        let all = others.map(|interface| PerInterface { interface, ..parts }).chain(redirects);
        all.filter_map(|follower| follower.name().ok()).collect()
    }

    /// The same for all names of one setting.
    pub fn setting(&self) -> Self {
        self.per_interface().and_then(|parts| parts.name().ok()).unwrap_or_else(|| self.clone())
    }
}

impl FromStr for SysctlName {
    type Err = String;

    /// As in sysctl.d, the first separator decides: after a dot, a slash stands for a dot.
    fn from_str(typed: &str) -> Result<Self, String> {
        let name = typed.strip_prefix("/proc/sys/").unwrap_or(typed);
        let is_path = name.chars().find(|character| "./".contains(*character)) == Some('/');
        let mut parts: Vec<String> = match is_path {
            true => name.split('/').map(str::to_owned).collect(),
            false => name.split('.').map(|part| part.replace('/', ".")).collect(),
        };
        let is_sound = |part: &String| {
            !matches!(part.as_str(), "" | "." | "..")
                && !part.chars().any(|c| c.is_ascii_whitespace() || text::is_unprintable(c))
        };
        if parts.len() < 2 || name.len() > 255 || !parts.iter().all(is_sound) {
            return Err(format!(
                "{:?} is not the name of a sysctl; write it like net.core.rmem_max",
                text::shorten(typed)
            ));
        }
        // An interface's folder holds no folders, so any further dots are in the interface's name.
        if let [net, _, table, interface @ .., _] = parts.as_slice()
            && (!is_path && net == "net" && (table == "conf" || table == "neigh"))
            && interface.len() > 1
        {
            let joined = interface.join(".");
            parts.splice(3..parts.len() - 1, [joined]);
        }
        Ok(Self(parts.join("/")))
    }
}

/// As `sysctl -a` prints it.
impl Display for SysctlName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts: Vec<_> = self.0.split('/').map(|part| part.replace('.', "/")).collect();
        formatter.write_str(&parts.join("."))
    }
}

impl From<SysctlName> for String {
    fn from(name: SysctlName) -> Self {
        name.to_string()
    }
}

impl TryFrom<String> for SysctlName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        name.parse()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_of_a_dotted_interface_names_one_file() {
        for typed in [
            "net.ipv4.conf.eth0.100.rp_filter",
            "net.ipv4.conf.eth0/100.rp_filter",
            "net/ipv4/conf/eth0.100/rp_filter",
            "/proc/sys/net/ipv4/conf/eth0.100/rp_filter",
        ] {
            let name: SysctlName = typed.parse().unwrap();
            assert_eq!(name.path(), "/proc/sys/net/ipv4/conf/eth0.100/rp_filter");
            assert_eq!(name.to_string(), "net.ipv4.conf.eth0/100.rp_filter");
        }
    }

    #[test]
    fn no_name_of_dots_and_slashes_leaves_the_folder() {
        for number in 0..3_u32.pow(9) {
            let symbol = |place| ['a', '.', '/'][(number / 3_u32.pow(place) % 3) as usize];
            let typed: String = (0..9).map(symbol).collect();
            if let Ok(name) = typed.parse::<SysctlName>() {
                let path = name.path();
                let mut parts = path.split('/').skip(1);
                assert!(parts.all(|part| !matches!(part, "" | "." | "..")), "{typed}");
            }
        }
    }
}
