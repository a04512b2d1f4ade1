//! `rdmactl rxe`, and its likeness to SPDK's rxe_cfg script.

use std::collections::BTreeMap;
use std::path::Path;

use crate::guest::Guest;

/// The script's path. It must be in `RDMACTL_REFERENCE`, if that is set.
fn reference(guest: &Guest) -> Option<String> {
    let Ok(folder) = std::env::var("RDMACTL_REFERENCE") else {
        guest.skip("the comparison with SPDK's rxe_cfg script, which needs RDMACTL_REFERENCE");
        return None;
    };
    let script = folder + "/spdk-rxe_cfg.sh";
    assert!(Path::new(&script).is_file(), "{script} is missing");
    Some(script)
}

/// The script prints its rows in the order of a hash table.
fn sorted(text: &str) -> Vec<&str> {
    let mut lines: Vec<_> = text.split_inclusive('\n').collect();
    lines.sort();
    lines
}

fn bindings(pairs: &[(&str, &str)]) -> BTreeMap<String, String> {
    pairs.iter().map(|&(device, interface)| (device.to_owned(), interface.to_owned())).collect()
}

#[test]
fn start_covers_every_interface_that_can_carry_rxe_and_stop_clears_them() {
    let guest = Guest::fresh();
    guest.veth_pair();
    guest.sh("ip link add link eth0 name eth0.100 type vlan id 100
              ip link add 'v*' type dummy
              rdma link add rxe1 type rxe netdev eth2
              ln -s /guest/bin/rdmactl /usr/local/bin/rxe_cfg
              rxe_cfg start");
    let all = [
        ("rxe0", "eth0"),
        ("rxe1", "eth2"),
        ("rxe2", "eth1"),
        ("rxe3", "v*"),
        ("rxe4", "va"),
        ("rxe5", "vb"),
    ];
    assert_eq!(guest.devices(), bindings(&all));
    assert!(all.iter().all(|(_, interface)| guest.is_up(interface)));
    guest.rping_across();
    let again = guest.try_sh("rxe_cfg start && rxe_cfg add").exits(0);
    assert_eq!(again.stdout + &again.stderr, "");

    guest.sh("rxe_cfg stop && rxe_cfg stop && rxe_cfg remove");
    assert!(guest.devices().is_empty() && !guest.module_loaded("rdma_rxe"));
}

#[test]
fn add_and_remove_fail_loudly_and_spare_a_device_in_use() {
    let guest = Guest::fresh();
    let refusal =
        |arguments: &[&str]| guest.rdmactl(&[&["rxe"], arguments].concat()).exits(1).stderr;
    guest.sh("ip link add link eth0 name eth0.100 type vlan id 100; rdmactl rxe add eth1; rdmactl rxe add eth0");
    assert_eq!(guest.sh("rdmactl rxe add eth1"), "eth1 interface already in use (rxe0)");
    assert!(refusal(&["add", "eth9"]).contains("no Ethernet interface"));
    assert!(refusal(&["add", "lo"]).contains("no Ethernet interface"));
    assert!(refusal(&["add", "eth0.100"]).contains("rxe-on-vlan"));
    assert!(refusal(&["remove", "rxe9"]).contains("no rxe device"));
    assert!(refusal(&["remove", ""]).contains("no rxe device"));
    assert!(
        guest.try_sh("runuser -u tester rdmactl rxe start").exits(1).stderr.contains("needs root")
    );
    guest.rdmactl(&["rxe", "restart"]).exits(64);

    let user = guest.spawn("exec sleep 600 </dev/infiniband/uverbs0");
    guest
        .wait_until("it is in use", || guest.read(format!("/proc/{}/comm", user.pid())) == "sleep");
    for verb in [&["remove", "rxe0"][..], &["remove", "all"], &["stop"]] {
        assert!(refusal(verb).contains(&format!("pid {} (sleep)", user.pid())));
    }
    assert_eq!(guest.devices(), bindings(&[("rxe0", "eth1"), ("rxe1", "eth0")]));

    drop(user);
    guest.sh("rdmactl rxe remove rxe0");
    assert_eq!(guest.devices(), bindings(&[("rxe1", "eth0")]));
    guest.sh("rdmactl rxe remove eth0");
    assert!(guest.devices().is_empty());
}

#[test]
fn status_and_rxe_net_print_what_the_script_prints() {
    let guest = Guest::fresh();
    let script = reference(&guest);
    let run = |variables: &str, arguments: &str| {
        let ours = guest.try_sh(&format!("{variables} rdmactl rxe {arguments}"));
        if let Some(script) = &script {
            let theirs = guest.try_sh(&format!("{variables} bash {script} {arguments}"));
            assert_eq!(sorted(&ours.stdout), sorted(&theirs.stdout), "{arguments}");
            assert_eq!((ours.code, &ours.stderr), (theirs.code, &theirs.stderr), "{arguments}");
        }
        ours
    };
    assert_eq!(run("", "").stderr, "rdma_rxe module not loaded\n");
    assert_eq!(run("", "rxe-net").stdout, "\n");

    guest.veth_pair();
    guest.sh("ip -batch - <<<'link set eth0 mtu 4200 up
              address add 198.51.100.100/24 dev eth0
              address add 10.0.0.1/8 dev eth0
              link add link eth0 name eth0.100 type vlan id 100
              link add a-long-name0 type bridge'
              rdma link add rxe0 type rxe netdev eth0
              rdma link add soft-roce type rxe netdev va");
    let table = [
        "  Name          Link  Driver      Speed   NMTU  IPv4_addr       RDEV       RMTU        \n",
        "  a-long-name0  no    bridge              1500                                         \n",
        "  eth0          yes   virtio_net          4200  198.51.100.100  rxe0       \t\t4096 (5)  \n",
        "  eth0.100      no    vlan                4200                                         \n",
        "  eth1          no    virtio_net          1500                                         \n",
        "  eth2          no    igb                 1500                                         \n",
        "  va            yes   virtual     10GigE  1500  192.0.2.1       soft-roce  \t\t1024 (3)  \n",
        "  vb            yes   virtual     10GigE  1500  192.0.2.2                              \n",
    ];
    assert_eq!(run("", "status").stdout, table.concat());
    assert_eq!(
        run("NO_HEADER=1", "status 'Name|igb' '^ +v[[:alpha:]] .*roce'").stdout,
        table[5..7].concat()
    );
    assert_eq!(run("", "status mlx5").exits(1).stdout, "");
    assert_eq!(run("", "rxe-net").stdout, "eth0\nva\n");
}

#[test]
fn hardware_devices_show_up_as_in_the_script() {
    let guest = Guest::fresh();
    let tree = format!("{}/testdata/sysfs/roce-storage", env!("CARGO_MANIFEST_DIR"));
    let ours = |verb: &str| guest.rdmactl(&["rxe", verb, "--root", &tree]).exits(0).stdout;
    let table = [
        "  Name       Link  Driver     Speed    NMTU  IPv4_addr     RDEV    RMTU        \n",
        "  ens1f0np0  yes   mlx5_core  100GigE  9000                mlx5_0  \t\t4096 (5)  \n",
        "  ens1f1np1  yes   mlx5_core  100GigE  9000                mlx5_1  \t\t4096 (5)  \n",
    ];
    assert_eq!(ours("status"), table.concat());

    let Some(script) = reference(&guest) else { return };
    let theirs = |verb: &str| {
        guest
            .try_sh(&format!(
                "unshare --mount bash -c 'mount --bind {tree}/sys /sys; bash {script} {verb}'"
            ))
            .stdout
    };
    assert_eq!(sorted(&ours("rxe-net")), sorted(&theirs("rxe-net")));
    // The script asks ibv_devinfo for the last column, which a tree cannot answer.
    let without_rdma_mtu = |table: String| {
        let column = table.find("RMTU").unwrap();
        sorted(&table).iter().map(|line| line[..column].to_owned()).collect::<Vec<_>>()
    };
    assert_eq!(without_rdma_mtu(ours("status")), without_rdma_mtu(theirs("status")));
}
