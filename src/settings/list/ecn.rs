//! RoCE's congestion control on mlx5. NVIDIA's OFED has it in sysfs, and the inbox driver a part
//! of it in debugfs.

use std::collections::BTreeSet;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::model::{Code, Failure, Finding, InterfaceName, Seen};
use crate::settings::{
    AtMost, Driver, Dscp, Priorities, Priority, Reading, Review, Setting, Subject,
};
use crate::sys::{Host, bus};

/// The sender that reacts, and the receiver that notifies.
const POINTS: [&str; 2] = ["roce_rp", "roce_np"];

/// Explicit congestion notification for RoCE.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Ecn {
    /// Exactly the priorities on which the adapter slows down when it is notified.
    pub priorities: Option<Priorities>,
    /// Those on which it notifies senders. The default is `priorities`.
    pub notifying_priorities: Option<Priorities>,
    /// The DSCP of congestion notification packets (CNPs).
    pub cnp_dscp: Option<Dscp>,
    /// Their priority.
    pub cnp_priority: Option<Priority>,
    /// Whether a CNP has the priority of the packet that caused it instead. With `cnp-priority`
    /// the default is false.
    pub cnp_keeps_priority: Option<bool>,
}

/// Where a driver keeps the values.
struct Files {
    ofed: Option<String>,
    /// Of `cnp_dscp`, `cnp_priority` and `cnp_keeps_priority`.
    knobs: [Option<String>; 3],
}

impl Files {
    fn find(host: &Host, at: &InterfaceName) -> Seen<Self> {
        let entry = format!("{}/{at}", bus::NET);
        let hardware = bus::hardware(host, &entry);
        let is_mlx5 =
            Driver::named(hardware.driver.as_deref()) == Driver::Mlx5 && hardware.role.is_none();
        let Some(pci) = hardware.pci.filter(|_| is_mlx5) else { return Seen::Absent };
        // A kernel that is locked down, as with Secure Boot, lets not even root open debugfs.
        let lockdown = host.attribute("/sys/kernel/security/lockdown");
        let is_open = lockdown.get().is_none_or(|own| own.contains("[none]"));
        let (ofed, debugfs) =
            (format!("{entry}/ecn"), format!("/sys/kernel/debug/mlx5/{pci}/cc_params"));
        let [dscp, priority, mode] =
            ["dscp", "prio", "prio_mode"].map(|name| Some(format!("{debugfs}/np_cnp_{name}")));
        if host.exists(&ofed) {
            let knob = |name| Some(format!("{ofed}/roce_np/{name}"));
            let knobs = [
                knob("cnp_dscp"),
                knob("cnp_802p_prio"),
                mode.filter(|own| is_open && host.exists(own)),
            ];
            return Seen::Is(Self { ofed: Some(ofed), knobs });
        }
        let folder = if is_open { host.metadata(&debugfs) } else { Seen::Absent };
        Seen::from(host.require_live())
            .and_then(|()| folder)
            .map(|_| Self { ofed: None, knobs: [dscp, priority, mode] })
    }
}

impl Setting for Ecn {
    type Target = InterfaceName;
    const KEY: &str = "ecn";
    const FORGOTTEN_WITH: Option<&str> = Some("mlx5_ib");

    fn read(host: &Host, at: &InterfaceName) -> Seen<Reading<Self>> {
        let number = |path: &String| {
            host.attribute(path)
                .parse(|text| text.parse::<u8>().ok())
                .known()
                .copied()
                .map_err(str::to_owned)
        };
        let read = |Files { ofed, knobs }: Files| {
            let enabled = |point| {
                let of = |folder: &String| {
                    let all = Priority::all()
                        .map(|own| Ok((own, number(&format!("{folder}/{point}/enable/{own}"))?)));
                    let all: Vec<_> = all.collect::<Result<_, String>>()?;
                    Ok::<_, String>(Priorities(
                        all.into_iter().filter(|(_, on)| *on != 0).map(|(own, _)| own).collect(),
                    ))
                };
                ofed.as_ref().map(of).transpose()
            };
            let [priorities, notifying] = POINTS.map(enabled);
            let [dscp, priority, mode] = knobs.map(|path| path.as_ref().map(number).transpose());
            Ok::<_, String>(Reading::from(Self {
                priorities: priorities?,
                notifying_priorities: notifying?,
                cnp_dscp: dscp?.map(AtMost),
                cnp_priority: priority?.map(AtMost),
                cnp_keeps_priority: mode?.map(|own| own != 0),
            }))
        };
        Files::find(host, at).and_then(|files| read(files).into())
    }

    fn write(&self, host: &Host, at: &InterfaceName) -> Result<(), Failure> {
        let files = Files::find(host, at);
        let Files { ofed, knobs } = files.known().map_err(Failure::new)?;
        for (point, wanted) in
            POINTS.into_iter().zip([&self.priorities, &self.notifying_priorities])
        {
            let Some((folder, wanted)) = ofed.as_ref().zip(wanted.as_ref()) else { continue };
            for own in Priority::all() {
                let value = if wanted.0.contains(&own) { "1" } else { "0" };
                host.set_attribute(format!("{folder}/{point}/enable/{own}"), value)?;
            }
        }
        // Writing the priority clears the mode.
        let values = [
            self.cnp_dscp.map(|own| own.0),
            self.cnp_priority.map(|own| own.0),
            self.cnp_keeps_priority.map(u8::from),
        ];
        let mut pairs =
            knobs.iter().zip(values).filter_map(|(path, value)| path.as_ref().zip(value));
        pairs.try_for_each(|(path, value)| host.set_attribute(path, &value.to_string()))
    }

    fn initial(_subject: Subject<'_>) -> Option<Self> {
        let all = Some(Priorities(BTreeSet::from_iter(Priority::all())));
        Some(Self {
            priorities: all.clone(),
            notifying_priorities: all,
            cnp_dscp: Some(AtMost(48)),
            cnp_priority: Some(AtMost(6)),
            cnp_keeps_priority: Some(false),
        })
    }

    fn review(mut self, live: Option<&Reading<Self>>, review: &mut Review<'_>) -> Self {
        let target = review.subject.target;
        let Some(Reading { value: live, .. }) = live else {
            let finding =
                Finding::blocker(Code::EcnUnavailable, format!("{target} has no ECN settings"));
            review.object("", finding.hint(Self::WHERE));
            return self;
        };
        if live.priorities.is_none()
            && self.priorities.take().or(self.notifying_priorities.take()).is_some()
        {
            let message = format!(
                "the driver of {target} can neither show nor set the priorities that have ECN"
            );
            let hint =
                "firmware has it on for all of them, unless ROCE_CC_PRIO_MASK_P1 says otherwise";
            review.object("priorities", Finding::warning(Code::EcnUnavailable, message).hint(hint));
        }
        self.notifying_priorities = self.notifying_priorities.or(self.priorities.clone());
        self.cnp_keeps_priority = self.cnp_keeps_priority.or(self.cnp_priority.map(|_| false));
        self
    }

    fn exported(mut self, _subject: Subject<'_>) -> Self {
        self.notifying_priorities.take_if(|own| Some(&*own) == self.priorities.as_ref());
        self.cnp_keeps_priority.take_if(|on| !*on);
        self
    }
}

impl Ecn {
    pub const WHERE: &str = "with mlx5, mount debugfs (which kernel lockdown blocks) or install NVIDIA's OFED, and use \
        the physical function, or a bond's first. For other adapters, use the vendor's tool";
}
