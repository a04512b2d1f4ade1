//! Small captured trees whose files hold the input.

use std::fs;

use crate::catalog::{Scope, Snapshot, Spec};
use crate::model::{SavedCounters, Seen};
use crate::resources::interfaces::managers;
use crate::sys::Host;
use crate::sys::pci::{addresses, config, functions};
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

/// The ids and the addresses of a function. `|` separates its attributes.
pub fn pci_functions(bytes: &[u8]) {
    const ADDRESS: &str = "0000:08:00.0";
    const FILES: [&str; 7] = [
        "class",
        "vendor",
        "device",
        "net/eth0/address",
        "net/eth0/bonding_slave/perm_hwaddr",
        "infiniband/d0/node_guid",
        "infiniband/d0/ports/1/gids/0",
    ];
    let folder = format!("sys/bus/pci/devices/{ADDRESS}");
    let files = FILES.iter().map(|file| format!("{folder}/{file}"));
    let files = files.zip(bytes.split(|&byte| byte == b'|').cycle());
    let links = [(format!("{folder}/driver"), "mlx5_core")];
    in_tree("functions", files, &links, |host| {
        assert!(functions::list(host).get().is_some_and(|all| all.len() <= 1));
        let found = addresses::in_use(host, &Vec::from_iter(ADDRESS.parse()));
        assert!(matches!(&found[..], [Seen::Is(values)] if values.len() <= 3));
    });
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
    let running = ["systemd-networkd", "NetworkManager"]
        .map(|unit| (format!("run/systemd/units/invocation:{unit}.service"), "1"));
    in_tree(name, files, &running, |host| {
        let snapshot = workflow::observe(host, &Spec::default(), Scope::Everything)
            .expect("no file makes a host unreadable");
        managers::name_matches(host, &snapshot.topology);
        snapshot
    })
}

/// `links` are symbolic links with their targets.
fn in_tree<'a, T>(
    name: &str,
    files: impl Iterator<Item = (impl AsRef<str>, &'a [u8])>,
    links: &[(String, &str)],
    read: impl FnOnce(&Host) -> T,
) -> T {
    let root = std::env::temp_dir().join(format!("rdmactl-fuzzing-{name}-{}", std::process::id()));
    let with_folder = |path: &str| {
        let path = root.join(path);
        path.parent().map_or(Ok(()), fs::create_dir_all).map(|()| path)
    };
    let make = || {
        fs::create_dir_all(root.join("sys/class"))?;
        for (path, content) in files {
            fs::write(with_folder(path.as_ref())?, content)?;
        }
        links.iter().try_for_each(|(path, to)| std::os::unix::fs::symlink(to, with_folder(path)?))
    };
    make().expect("a temporary folder is writable");
    let found = read(&Host::captured(&root).expect("it is a tree"));
    let _ = fs::remove_dir_all(&root);
    found
}
