//! What is planned for settings and parameters, and what is refused.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::{changes, lines, told};
use crate::support::{Scratch, plan, run_on, tree, validate};

/// The plan as text, which must write this file.
fn diff_of(root: &str, config: &str, file: &str) -> String {
    let run = run_on("plan", root, config, &["--format", "text"]);
    assert!(run.stdout.contains(file), "{run}");
    run.stdout
}

#[test]
fn text_cannot_leave_proc_sys_or_add_a_line_or_an_option() {
    for config in [
        "system: {sysctl: {net/../../../etc/passwd: 1}}",
        "system: {sysctl: {'net.//.//.//.etc.passwd': 1}}",
        "system: {sysctl: {/etc/passwd: 1}}",
        "system: {sysctl: {net.core.rmem_max: \"1\\n2\"}}",
        "interfaces: {eth0: {sysctl: {ipv4: {../all/rp_filter: 1}}}}",
        "modules: {ib_core: {parameters: {--force: 1}}}",
        "modules: {ib_core: {parameters: {../refcnt: 1}}}",
        "modules: {ib_core: {parameters: {a: \"1\\ninstall ib_core /bin/sh\"}}}",
        "modules: {ib_core: {parameters: {a: '1\" b=\"2'}}}",
        "modules: {ib_core: {parameters: {netns_mode: exclusive}}}",
        "system: {memlock: 99999999999999999T}",
        "devices: {rxe0: {roce: {tos: 256}}}",
    ] {
        validate(config).exits(65);
    }
}

#[test]
fn two_spellings_of_one_setting_must_agree() {
    for (first, second) in [
        (
            "interfaces: {eth0.100: {sysctl: {ipv4: {rp_filter: 1}}}}",
            "system: {sysctl: {net.ipv4.conf.eth0/100.rp_filter: #}}",
        ),
        ("system: {sysctl: {net.ipv4.ip_forward: yes,", "  net/ipv4/conf/all/forwarding: #}}"),
        ("system: {netns-mode: shared}", "modules: {ib_core: {parameters: {netns_mode: #}}}"),
        ("modules: {ib_core: {parameters: {force_mr: Y,", "  force-mr: #}}}"),
    ] {
        let config = |value| format!("{first}\n{}", second.replace('#', value));
        assert_eq!(
            lines(&plan(&tree("bare"), &config("0")).exits(65), "conflict"),
            [1, 2],
            "{first}"
        );
        validate(config("1")).exits(0);
    }
}

#[test]
fn each_port_takes_its_own_fields_and_inherits_the_rest() {
    let host = Scratch::copy_of("roce-storage");
    host.write("sys/class/infiniband/mlx5_0/ports/2/link_layer", "Ethernet\n");
    for port in [1, 2] {
        let folder = format!("sys/kernel/config/rdma_cm/mlx5_0/ports/{port}");
        host.write(&format!("{folder}/default_roce_mode"), "IB/RoCE v1\n");
        host.write(&format!("{folder}/default_roce_tos"), "106\n");
    }
    let config = |port| {
        format!(
            "devices: {{mlx5_0: {{roce: {{mode: RoCE v2, tos: 106}}, ports: {{{port}: {{roce: {{tos: 8}}}}}}}}}}"
        )
    };
    let wanted = ["1.roce.mode v2", "2.roce.mode v2", "2.roce.tos 8"];
    let planned = changes(&plan(host.root(), &config(2)).exits(0));
    assert_eq!(planned, wanted.map(|change| format!("device/mlx5_0 ports.{change}")));
    assert!(told(&plan(host.root(), &config(3)).exits(1), "roce-unsupported").contains("1, 2"));
    told(&plan(host.root(), "devices: {mlx5_1: {roce: {tos: 0}}}").exits(1), "unobservable");
}

#[test]
fn reloading_a_hardware_driver_is_disruptive_and_defers_the_entries_of_its_objects() {
    let host = Scratch::copy_of("roce-storage");
    let file = host.write("sys/module/mlx5_core/parameters/prof_sel", "2\n");
    fs::set_permissions(file, Permissions::from_mode(0o444)).unwrap();
    let config = |profile| {
        format!(
            "
modules: {{mlx5_core: {{parameters: {{prof_sel: {profile}}}}}}}
interfaces: {{ens1f0np0: {{mtu: 9000}}}}
devices: {{first: {{match: {{pci: '3b:00.0'}}, name: mlx5_0}}}}"
        )
    };
    assert!(plan(host.root(), &config(2)).exits(0).actions().is_empty());

    let planned = plan(host.root(), &config(1)).exits(0);
    let order =
        ["ib state absent", "core state absent", "core parameters.prof_sel 1", "ib state present"];
    assert_eq!(changes(&planned), order.map(|change| format!("module/mlx5_{change}")));
    assert_eq!(planned.actions()[1]["disruptive"], true);
    assert_eq!(planned.findings("deferred").len(), 2);

    fs::remove_file(host.path("sys/module/mlx5_core/initstate")).unwrap();
    let built_in = plan(host.root(), &config(1)).exits(0);
    assert!(told(&built_in, "parameter-pending").contains("mlx5_core.prof_sel=1 to the kernel's"));
    assert!(built_in.actions().is_empty());
}

#[test]
fn persisted_parameters_go_to_the_owners_drop_in_with_word_of_the_initramfs() {
    let host = Scratch::copy_of("bare");
    let kernel = fs::read_to_string(host.path("proc/sys/kernel/osrelease")).unwrap();
    let image = host.write(&format!("boot/initrd.img-{}", kernel.trim()), "");
    fs::File::open(image).unwrap().set_modified(std::time::UNIX_EPOCH).unwrap();
    let config = "
persist: true
owner: lab
modules: {ib_core: {parameters: {send-queue-size: 256}}}
system: {netns-mode: exclusive}";
    let options = ["options ib_core netns_mode=0\n", "options ib_core send_queue_size=256\n"];

    let shown = diff_of(host.root(), config, "/etc/modprobe.d/rdmactl-lab.conf");
    assert!(options.iter().all(|line| shown.contains(line)), "{shown}");
    assert!(shown.contains("update-initramfs -u"), "{shown}");

    let content = format!("# Written by rdmactl for the owner lab.\n{}", options.concat());
    host.write("etc/modprobe.d/rdmactl-lab.conf", content);
    told(&plan(host.root(), config), "initramfs-stale");
}

#[test]
fn a_persisted_absent_module_is_blacklisted() {
    let host = Scratch::copy_of("bare");
    let config = "persist: true\nmodules: {mlx5-ib: {state: absent}}";
    let shown = diff_of(host.root(), config, "/etc/modprobe.d/rdmactl-default.conf");
    assert!(shown.contains("+blacklist mlx5_ib\n"), "{shown}");
    assert!(plan(host.root(), &config.replace("true", "false")).actions().is_empty());
}

#[test]
fn a_module_that_is_wanted_again_is_taken_off_the_blacklist() {
    let (host, path) = (Scratch::copy_of("soft-roce"), "/etc/modprobe.d/rdmactl-default.conf");
    host.write(&path[1..], "# Written by rdmactl for the owner default.\nblacklist rdma_rxe\n");
    for config in ["modules: [rdma_rxe]", "modules: {rdma_rxe: , siw: {state: absent}}"] {
        let shown = diff_of(host.root(), &format!("persist: true\n{config}"), path);
        assert!(shown.contains("-blacklist rdma_rxe\n"), "{shown}");
    }
}

#[test]
fn names_what_gives_a_persisted_parameter_another_value_at_boot() {
    let config = "persist: true\nmodules: {ib_core: {parameters: {send_queue_size: 256}}}
system: {netns-mode: exclusive}";
    let later = "options ib-core recv_queue_size=512 \\\n send-queue-\\\nsize=64";
    for (path, text, winner) in [
        (
            "etc/modprobe.d/zz.conf",
            later,
            Some("send_queue_size=64, not 256, because /etc/modprobe.d/zz.conf"),
        ),
        (
            "usr/lib/modprobe.d/s.conf",
            "options ib_core netns_mode=1",
            Some("/usr/lib/modprobe.d/s.conf"),
        ),
        ("proc/cmdline", "ro ib-core.send_queue_size=64", Some("on the kernel's command line")),
        ("proc/cmdline", "\"ib_core.send_queue_size=64\"", Some("=64, not 256")),
        ("etc/modprobe.d/zz.conf", "options ib_core netns_mode", Some("netns_mode=1")),
        ("etc/modprobe.d/mlx.conf", later, None),
        ("etc/modprobe.d/zz.conf.bak", later, None),
        ("etc/modprobe.d/zz.conf", "options ib_core send_queue_size=256", None),
    ] {
        let host = Scratch::copy_of("bare");
        host.write(path, text);
        let planned = plan(host.root(), config);
        match winner {
            Some(winner) => {
                assert!(told(&planned, "parameter-overridden").contains(winner), "{planned}")
            }
            None => assert!(planned.findings("parameter-overridden").is_empty(), "{planned}"),
        }
    }
}

#[test]
fn memlock_is_written_only_where_the_hosts_own_files_say_otherwise() {
    let host = Scratch::copy_of("bare");
    host.write("etc/security/limits.conf", "* - memlock unlimited # RDMA\nroot - memlock -1\n");
    let config = "system: {memlock: unlimited}";
    let services = plan(host.root(), config).exits(0).actions();
    assert_eq!(services.len(), 1);
    assert_eq!(services[0]["resource"], "file//etc/systemd/system.conf.d/90-rdmactl.conf");

    host.write("etc/systemd/system.conf", "[Manager]\nDefaultLimitMEMLOCK=infinity\n");
    assert!(plan(host.root(), config).exits(0).actions().is_empty());
    let sized = diff_of(host.root(), "system: {memlock: 2 GiB}", "limits.d/90-rdmactl");
    assert!(sized.contains("+root hard memlock 2097152\n") && sized.contains("MEMLOCK=2097152K\n"));

    host.write("etc/security/limits.d/99-site.conf", "* soft memlock 64\n");
    assert!(
        told(&plan(host.root(), config).exits(1), "memlock-overridden").contains("99-site.conf")
    );
}
