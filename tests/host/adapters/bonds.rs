//! A bond of both ports of an mlx5 card, for which the driver shows one device.

use super::*;

const MEMBERS: [&str; 2] = ["ens1f0np0", "ens1f1np1"];

fn bonded(name: &str, mtu: u32) -> Tree {
    let host = Tree::of("roce-storage");
    host.stack("bond", "bond0", &MEMBERS, mtu);
    host.remove_device("mlx5_0");
    host.remove_device("mlx5_1");
    host.device(PF, name, &["board_id=MT_0000000359"]);
    host.port(name, 1, &[]);
    host.gids(name, "bond0", &[("bond0", "192.0.2.20")]);
    host
}

#[test]
fn the_mtu_goes_to_the_bond_whatever_the_device_is_called() {
    for name in ["mlx5_bond_0", "rocep59s0f0"] {
        let host = bonded(name, 1500);
        assert_eq!(status(&host, "devices", name)["netdev"], "bond0");
        let yaml = format!("devices: {{{name}: {{mtu: 4096}}}}");
        assert_eq!(changes(&host, &yaml), ["interface/bond0 mtu 4192"]);
        host.put(&net(MEMBERS[0]), &["mtu=4192"]);
        assert_eq!(status(&host, "devices", name)["ports"][0]["mtu"], 1024);
        assert_eq!(changes(&host, &yaml), ["interface/bond0 mtu 4192"]);
        check(bonded(name, 4192).root(), &yaml).exits(0);
    }
}

#[test]
fn an_export_finds_a_bonded_device_by_its_address_only_if_it_was_renamed() {
    assert_omits(&round_trip(bonded("mlx5_bond_0", 9000).root()), "match:");
    assert_mentions(&round_trip(bonded("mlx5_0", 9000).root()), "match: {pci:");
}

#[test]
fn doctor_asks_for_the_mtu_on_the_bond() {
    assert_eq!(problems(&bonded("mlx5_bond_0", 9000)), NONE);
    let host = bonded("mlx5_bond_0", 4096);
    assert_eq!(problems(&host), ["mtu-just-short device/mlx5_bond_0"]);
    let cure = text(&doctor(&host).json()["findings"][0]["config"]);
    assert_eq!(changes(&host, &cure), ["interface/bond0 mtu 4192"]);
}

#[test]
fn the_first_vfs_on_either_member_destroy_the_device() {
    for member in MEMBERS {
        let yaml = format!("interfaces: {{{member}: {{sriov: {{vfs: 2}}}}}}");
        let lost = disruptions(&bonded("mlx5_bond_0", 9000), &yaml);
        assert_mentions(&lost, "it removes mlx5_bond_0\n");
        assert_eq!(disruptions(&Tree::of("roce-storage"), &yaml), "");
    }
}

#[test]
fn the_device_is_cut_off_with_the_bond_but_not_with_one_member() {
    let host = bonded("mlx5_bond_0", 9000);
    let down = |name| disruptions(&host, &format!("interfaces: {{{name}: {{state: down}}}}"));
    assert_mentions(&down("bond0"), "users of mlx5_bond_0");
    assert_omits(&down(MEMBERS[0]), "mlx5_bond_0");
    host.put(&net(MEMBERS[1]), NO_CARRIER);
    assert_mentions(&down(MEMBERS[0]), "users of mlx5_bond_0");
}

#[test]
fn exports_the_bond_and_names_its_members() {
    let yaml = round_trip(bonded("mlx5_bond_0", 9000).root());
    assert_mentions(&yaml, "  bond0: {state: up, mtu: 9000}");
    assert_mentions(&yaml, "mlx5_bond_0: {expect: ");
    assert_mentions(&yaml, "does not create this bond of ens1f0np0, ens1f1np1");
}
