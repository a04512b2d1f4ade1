//! Small captured trees whose files hold the input.

use std::fs;

use crate::catalog::{Scope, Snapshot, Spec};
use crate::model::SavedCounters;
use crate::resources::interfaces::managers;
use crate::sys::Host;
use crate::sys::pci::config;
use crate::{doctor, report, workflow};

/// Folders below `sys/class/`, each with its attributes.
const ATTRIBUTES: [(&str, &[&str]); 7] = [
    (
        "infiniband/d0/ports/1",
        &[
            "state",
            "rate",
            "link_layer",
            "phys_state",
            "gids/0",
            "gid_attrs/types/0",
            "gid_attrs/ndevs/0",
        ],
    ),
    ("infiniband/d0", &["fw_ver", "node_guid", "node_type", "node_desc", "device/uevent"]),
    (
        "infiniband/d0/ports/1",
        &[
            "counters/symbol_error",
            "counters/port_rcv_data",
            "hw_counters/out_of_sequence",
            "pkeys/0",
            "lid",
        ],
    ),
    (
        "infiniband/d0/device",
        &[
            "current_link_speed",
            "current_link_width",
            "max_link_speed",
            "max_link_width",
            "numa_node",
            "aer_dev_correctable",
            "config",
        ],
    ),
    ("infiniband/d1", &["parent"]),
    ("net/eth0", &["mtu", "flags", "type", "ifindex", "uevent", "address", "carrier"]),
    ("infiniband/d0", &["tc/1/traffic_class"]),
];

/// `|` separates the attributes.
pub fn sysfs_values(bytes: &[u8]) {
    let paths = ATTRIBUTES.iter().flat_map(|(folder, files)| {
        files.iter().map(move |file| format!("sys/class/{folder}/{file}"))
    });
    let snapshot = observe("sysfs", paths.zip(bytes.split(|&byte| byte == b'|').cycle()));
    assert_eq!((snapshot.topology.devices.len(), snapshot.topology.interfaces.len()), (2, 1));
    assert!(!report::status::text(&snapshot, false).contains("\x1b[2J"));
    report::status::json("node", &snapshot, false);
    let saved = SavedCounters::new(&snapshot.identity, &snapshot.topology, &snapshot.platform);
    let problems = Ok(doctor::examine(&snapshot, Some(&saved)));
    assert!(report::doctor::brief(None, &problems).len() <= 201);
    report::counters::text(&snapshot.topology, Some(&saved), true);
    report::counters::Prometheus::default().add("node", &snapshot.topology);
    report::topology::text(&snapshot);
}

/// A function's configuration space, whose lists of capabilities may lead anywhere.
pub fn pci_config(bytes: &[u8]) {
    let folder = std::env::temp_dir().join(format!("rdmactl-fuzzing-pci-{}", std::process::id()));
    fs::create_dir_all(&folder)
        .and_then(|()| fs::write(folder.join("config"), bytes))
        .expect("a temporary folder is writable");
    let host = Host::live();
    let _ = (config::is_gone(&host, &folder), config::redirects(&host, &folder));
    assert!(config::read_request(&host, &folder).get().is_none_or(|own| own.is_power_of_two()));
    let _ = fs::remove_dir_all(&folder);
}

/// The files of other programs that rdmactl reads.
const FOREIGN_FILES: [&str; 18] = [
    "dev/kmsg",
    "proc/cmdline",
    "proc/cpuinfo",
    "lib/modules/6.12.0/modules.builtin",
    "etc/modprobe.d/a.conf",
    "lib/modules/6.12.0/modules.dep",
    "etc/nccl.conf",
    "etc/ucx/ucx.conf",
    "etc/environment",
    "etc/netplan/a.yaml",
    "etc/network/interfaces",
    "etc/sysconfig/network-scripts/ifcfg-a",
    "etc/systemd/network/a.network",
    "etc/systemd/networkd.conf",
    "run/systemd/netif/links/2",
    "etc/NetworkManager/NetworkManager.conf",
    "etc/NetworkManager/system-connections/a.nmconnection",
    "run/NetworkManager/devices/2",
];

/// Each of those files holds the whole input.
pub fn host_files(bytes: &[u8]) {
    let fixed = [
        ("proc/sys/kernel/osrelease", "6.12.0"),
        ("sys/module/ib_core/initstate", "live"),
        ("sys/class/net/eth0/ifindex", "2"),
        ("sys/class/net/eth0/address", "02:00:00:00:00:01"),
        ("sys/class/infiniband/d0/ports/1/state", "4: ACTIVE"),
    ];
    let files = fixed
        .into_iter()
        .map(|(path, text)| (path, text.as_bytes()))
        .chain(FOREIGN_FILES.map(|path| (path, bytes)));
    let snapshot = observe("files", files);
    assert_eq!(snapshot.topology.interfaces.len(), 1);
    let problems = Ok(doctor::examine(&snapshot, None));
    assert!(report::doctor::brief(None, &problems).len() <= 201);
}

fn observe<'a>(name: &str, files: impl Iterator<Item = (impl AsRef<str>, &'a [u8])>) -> Snapshot {
    let root = std::env::temp_dir().join(format!("rdmactl-fuzzing-{name}-{}", std::process::id()));
    let make = || {
        for (path, content) in files {
            let path = root.join(path.as_ref());
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            fs::write(path, content)?;
        }
        let units = root.join("run/systemd/units");
        fs::create_dir_all(&units)?;
        ["systemd-networkd", "NetworkManager"].iter().try_for_each(|unit| {
            std::os::unix::fs::symlink("1", units.join(format!("invocation:{unit}.service")))
        })
    };
    make().expect("a temporary folder is writable");
    let snapshot = Host::captured(&root).and_then(|host| {
        let snapshot = workflow::observe(&host, &Spec::default(), Scope::Everything)?;
        managers::name_matches(&host, &snapshot.topology);
        Ok(snapshot)
    });
    let _ = fs::remove_dir_all(&root);
    snapshot.expect("no file makes a host unreadable")
}
