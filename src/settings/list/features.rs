//! Offload features.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::private_flags::PrivateFlags;
use crate::model::{Code, Failure, Finding, InterfaceName, NOT_IN_SWITCHDEV, Seen, text};
use crate::settings::switches::{self, Switches};
use crate::settings::{Consequences, Disturbance, Driver, Reading, Review, Setting, Subject};
use crate::sys::netlink::features::{self, Feature};
use crate::sys::{Host, bus};

/// ethtool's short and long names, and the kernel's features that they stand for.
const GROUPS: [(&str, &str, &str); 11] = [
    ("rx", "rx-checksumming", "rx-checksum"),
    ("tx", "tx-checksumming", "tx-checksum-*"),
    ("sg", "scatter-gather", "tx-scatter-gather*"),
    ("tso", "tcp-segmentation-offload", "tx-tcp*-segmentation"),
    ("gso", "generic-segmentation-offload", "tx-generic-segmentation"),
    ("gro", "generic-receive-offload", "rx-gro"),
    ("lro", "large-receive-offload", "rx-lro"),
    ("rxvlan", "rx-vlan-offload", "rx-vlan-hw-parse"),
    ("txvlan", "tx-vlan-offload", "tx-vlan-hw-insert"),
    ("ntuple", "ntuple-filters", "rx-ntuple-filter"),
    ("rxhash", "receive-hashing", "rx-hashing"),
];
/// The kernel does these itself, so no driver rebuilds its queues for them.
const IN_SOFTWARE: [&str; 5] = [
    "rx-gro",
    "rx-gro-list",
    "rx-udp-gro-forwarding",
    "tx-generic-segmentation",
    "tx-nocache-copy",
];
/// Drivers start with these off, and with the others on.
const USUALLY_OFF: [&str; 9] = [
    "l2-fwd-offload",
    "loopback",
    "rx-all",
    "rx-fcs",
    "rx-gro-list",
    "rx-lro",
    "rx-udp-gro-forwarding",
    "tx-nocache-copy",
    "tx-tcp-mangleid-segmentation",
];
/// Some start with these on, and some off.
const VARYING: [&str; 3] = ["hw-tc-offload", "rx-gro-hw", "rx-ntuple-filter"];
/// The kernel keeps the first off, unless one that starts like the second is on.
const NEEDS: [(&str, &str); 6] = [
    ("tx-tcp-segmentation", "tx-scatter-gather"),
    ("tx-tcp6-segmentation", "tx-scatter-gather"),
    ("tx-generic-segmentation", "tx-scatter-gather"),
    ("tx-tcp-segmentation", "tx-checksum"),
    ("tx-tcp6-segmentation", "tx-checksum"),
    ("rx-gro-hw", "rx-checksum"),
];
const LRO: &str = "rx-lro";
/// The two ways in which hardware merges packets. Only one can be on.
const MERGING: [&str; 2] = [LRO, "rx-gro-hw"];
/// While one of mlx5's flags has this value, the feature stays off.
const FORBIDDEN: [(&str, bool, &str); 4] = [
    ("rx_cqe_compress", true, "rx-hashing"),
    ("rx_cqe_compress", true, "rx-gro-hw"),
    ("rx_striding_rq", false, "rx-lro"),
    ("rx_striding_rq", false, "rx-gro-hw"),
];

/// By the names that `ethtool -k` shows, or the short ones that `ethtool -K` takes.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
pub struct Features(Switches);

impl Features {
    /// A feature that is on, and for which mlx5 refuses to give a flag this value.
    pub(super) fn forbidding(&self, flag: &str, on: bool) -> Option<&'static str> {
        let features = FORBIDDEN.into_iter().filter(|&(own, value, _)| (own, value) == (flag, on));
        features
            .map(|(.., name)| name)
            .find(|name| MERGING.contains(name) && self.0.get(*name) == Some(&true))
    }
}

impl Setting for Features {
    type Target = InterfaceName;
    const KEY: &str = "features";
    const AFTER: &[&str] = &["private-flags"];
    const CONSULTS: &[&str] = &["private-flags"];

    fn read(host: &Host, at: &InterfaceName) -> Seen<Reading<Self>> {
        features::list(host, at).map(|mut all| {
            if let Some(lro) = all.iter_mut().find(|own| own.name == LRO && own.is_changeable) {
                lro.is_changeable = uppers_want_lro(host, at);
            }
            let those = |is_changeable| {
                let own = all.iter().filter(|own| own.is_changeable == is_changeable);
                Self(own.map(|own| (own.name.clone(), own.is_active)).collect())
            };
            Reading { value: those(true), max: None, fixed: Some(those(false)) }
        })
    }

    /// One at a time: a feature that follows another by itself must stay wanted as it was.
    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        let differing = || match features::list(host, at) {
            Seen::Is(mut all) => {
                all.retain(|own| self.0.get(&own.name) == Some(&!own.is_active));
                Ok(all)
            }
            other => Err(Failure::new(other.known().err().unwrap_or_default())),
        };
        let at_first = differing()?;
        let is_among =
            |all: &[Feature], own: &Feature| all.iter().any(|other| other.name == own.name);
        let attempt = || {
            for feature in &at_first {
                if is_among(&differing()?, feature) {
                    features::want(host, at, &feature.name, !feature.is_active)?;
                }
            }
            match &differing()?[..] {
                [] => Ok(()),
                left => {
                    let names = text::list(left.iter().map(|own| &own.name));
                    Err(Failure::new(format!("the kernel reported success, and left {names} unchanged"))
                        .hint("another feature, a private flag or the interface under it may forbid it; see `dmesg`"))
                }
            }
        };
        // The kernel would remember the wish, and grant it one day. A macvlan must keep that for LRO,
        // as it gets LRO only from its parent, which in turn needs the wish.
        let is_software = Driver::of(host, at) == Driver::Software;
        let wishes = at_first.iter().filter(|own| !(is_software && own.name == LRO));
        attempt().inspect_err(|_| {
            wishes.for_each(|own| _ = features::want(host, at, &own.name, own.is_wanted))
        })
    }

    fn review(self, live: Option<&Reading<Self>>, review: &mut Review<'_>) -> Self {
        let none = Self::default();
        let changeable = &live.map_or(&none, |own| &own.value).0;
        let fixed = &live.and_then(|own| own.fixed.as_ref()).unwrap_or(&none).0;
        let names = changeable.keys().chain(fixed.keys()).map(String::as_str);
        let groups = GROUPS.iter().flat_map(|&(short, long, _)| [short, long]);
        let known = Vec::from_iter(names.clone().chain(groups));
        let stands_for = |typed: &str, on| {
            let is_named = |(short, long, _): &&(&str, &str, &str)| {
                switches::spells(typed, short) || switches::spells(typed, long)
            };
            match GROUPS.iter().find(is_named) {
                Some(&(.., pattern)) => members(pattern, on, changeable, fixed),
                None => names.clone().filter(|own| switches::spells(typed, own)).collect(),
            }
        };
        let meant = switches::respell(&self.0, stands_for, ("feature", &known), review);

        let mut after = fixed.clone();
        after.extend(changeable.iter().chain(&meant).map(|(name, &on)| (name.clone(), on)));
        // LRO also counts as fixed if another interface forbids it, which no driver's restart changes.
        let may_change = |name: &String| {
            changeable.contains_key(name) || (name == LRO && fixed.get(name) == Some(&false))
        };
        for name in meant.keys().filter(|name| may_change(name)) {
            if let Some(finding) = obstacle(name, (changeable, &after), review) {
                review.object(name, finding);
            }
        }
        Self(meant)
    }

    /// While they are on, these forbid a private flag.
    fn first_part(mut self) -> Option<Self> {
        self.0.retain(|name, on| !*on && MERGING.contains(&name.as_str()));
        Some(self)
    }

    fn consequences(&self, _before: Option<&Self>, driver: Driver) -> Consequences {
        let is_harmless = driver == Driver::Software
            || self.0.keys().all(|name| IN_SOFTWARE.contains(&name.as_str()));
        if is_harmless { Disturbance::None } else { Disturbance::ResetsLink }.into()
    }

    fn exported(mut self, _subject: Subject<'_>) -> Self {
        self.0.retain(|name, on| {
            VARYING.contains(&name.as_str()) || *on == USUALLY_OFF.contains(&name.as_str())
        });
        self
    }
}

/// The kernel allows LRO only while each interface above wants it, which no VLAN, ipvlan or bridge does.
fn uppers_want_lro(host: &Host, at: &InterfaceName) -> bool {
    let entries = host.list(format!("{}/{at}", bus::NET)).ok().unwrap_or_default();
    let uppers = entries.iter().filter_map(|own| own.strip_prefix("upper_")?.parse().ok());
    let mut lists = uppers.filter_map(|upper| features::list(host, &upper).ok());
    lists.all(|all| all.iter().any(|own| own.name == LRO && own.is_wanted))
}

/// Why a feature would not end as it is in `after`, or could not be put back.
fn obstacle(
    name: &str,
    (live, after): (&Switches, &Switches),
    review: &Review<'_>,
) -> Option<Finding> {
    let target = review.subject.target;
    if after.get(name) == Some(&false) {
        let has_members = review
            .topology()
            .interfaces
            .values()
            .any(|own| own.master.as_ref() == target.interface());
        return (name == LRO && live.get(name) == Some(&true) && has_members).then(|| {
            let message =
                format!("turning LRO off on {target} would turn it off on its members, and no undo turns it on again");
            Finding::blocker(Code::SettingUnsupported, message).hint("declare it for the members")
        });
    }
    let is_off = |start| !after.iter().any(|(other, &on)| on && other.starts_with(start));
    let lacking = NEEDS.into_iter().find(|&(own, needed)| own == name && is_off(needed));
    let is_mlx5 = review.subject.driver() == Driver::Mlx5;
    let flags = if is_mlx5 { review.planned::<PrivateFlags>() } else { None };
    let has = |flag, on| flags.as_ref().and_then(|own| own.get(flag)) == Some(on);
    let forbidding = FORBIDDEN.into_iter().find(|&(flag, on, own)| own == name && has(flag, on));
    let master = review.subject.interface.and_then(|own| own.master.as_ref());
    let refusing_lro = review.topology().interfaces.iter().find(|(other, own)| {
        let is_child = own.parent.as_ref() == target.interface();
        let is_bridge = master == Some(other) && own.is("bridge");
        name == LRO && (is_bridge || (is_child && (own.is("vlan") || own.is_ipvlan())))
    });
    let (cause, hint) = match (lacking, forbidding, refusing_lro) {
        (.., Some((upper, _))) => {
            (format!("{upper} is on top of it"), "do without the VLAN, ipvlan or bridge".to_owned())
        }
        _ if is_mlx5 && review.is_uplink() && NOT_IN_SWITCHDEV.contains(&name) => {
            ("it is in switchdev mode".to_owned(), "declare `eswitch: legacy`".to_owned())
        }
        _ if MERGING.contains(&name)
            && live.get(name) == Some(&false)
            && MERGING.iter().all(|own| after.get(*own) == Some(&true)) =>
        {
            (
                format!("it can have only one of {}", MERGING.join(" and ")),
                "turn the other off".to_owned(),
            )
        }
        (Some((_, needed)), ..) => (format!("{needed} is off"), "turn that on too".to_owned()),
        (_, Some((flag, on, _)), _) => (
            format!("its private flag {flag} is {on}"),
            format!("declare `private-flags: {{{flag}: {}}}`", !on),
        ),
        _ => return None,
    };
    let finding =
        Finding::blocker(Code::SettingIgnored, format!("{target} keeps {name} off, as {cause}"));
    Some(finding.hint(format!("{hint}, or remove the feature")))
}

/// Those of a group that can change. If none can, one that tells whether the group is on.
fn members<'a>(
    pattern: &str,
    on: bool,
    changeable: &'a Switches,
    fixed: &'a Switches,
) -> Vec<&'a str> {
    let is_member = |name: &str| match pattern.split_once('*') {
        // Turning TSO on is no reason to repeat IP ids.
        Some((start, end)) => {
            name.starts_with(start) && name.ends_with(end) && !(on && USUALLY_OFF.contains(&name))
        }
        None => name == pattern,
    };
    let mut names = Vec::from_iter(changeable.keys().filter(|own| is_member(own)));
    let telling = fixed.iter().filter(|(own, _)| is_member(own)).max_by_key(|(_, is_on)| **is_on);
    names.extend(telling.filter(|(_, is_on)| names.is_empty() || **is_on).map(|(name, _)| name));
    names.into_iter().map(String::as_str).collect()
}
