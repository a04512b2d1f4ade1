//! Which devices go with a module, and the empty modules of a vendor's stack.

use super::*;

/// Adds `rdma0`, which `module` serves through an auxiliary device of the function.
fn with_adapter(pci_driver: &str, auxiliary: &str, module: &str) -> Tree {
    let host = Tree::of("roce-storage");
    let function = host.function("0000:5e:00.0", pci_driver);
    host.install(&format!("kernel/drivers/infiniband/hw/{module}.ko"), &["ib_core"]);
    host.load(module, &["ib_core", pci_driver]);
    host.auxiliary(&function, auxiliary, &format!("{module}.rdma"));
    host.roce(&function, "rdma0", "ens2", Some("203.0.113.1"));
    host
}

fn unloading(host: &Tree, module: &str) -> String {
    disruptions(host, &format!("modules: {{{module}: {{state: absent}}}}"))
}

/// NVIDIA's stack, in which `dummy` uses no symbol of ib_core, and nvme_rdma is real.
fn ofed(dummy: &str) -> Tree {
    let host = Tree::of("roce-storage");
    host.install("updates/dkms/mlx_compat.ko", &[]);
    host.install("updates/dkms/ib_core.ko", &["mlx_compat"]);
    host.install("updates/dkms/nvme_rdma.ko", &["rdma_cm", "ib_core", "mlx_compat"]);
    host.install(&format!("updates/dkms/{dummy}.ko"), &["mlx_compat"]);
    host.load("mlx_compat", &[]);
    host
}

#[test]
fn unloading_a_driver_removes_its_own_devices_only() {
    for (pci_driver, auxiliary, module) in [
        ("ionic", "ionic.rdma.0", "ionic_rdma"),
        ("idpf", "idpf.8086.rdma.vdev.0", "irdma"),
        ("newnic", "newnic.rdma.0", "new_verbs"),
    ] {
        let host = with_adapter(pci_driver, auxiliary, module);
        assert_eq!(
            unloading(&host, module),
            "it removes rdma0\nusers of rdma0 cannot be ruled out\n"
        );
        assert_omits(&unloading(&host, "mlx5_ib"), "rdma0");
    }
}

#[test]
fn an_unknown_holder_of_ib_core_may_serve_any_device() {
    let host = Tree::of("roce-storage");
    for (module, uses) in [("lustre_o2ib", &["ib_core"][..]), ("unrelated", &[])] {
        host.install(&format!("extra/{module}.ko"), uses);
        host.load(module, uses);
    }
    assert_eq!(
        unloading(&host, "lustre_o2ib"),
        "users of mlx5_0 cannot be ruled out\nusers of mlx5_1 cannot be ruled out\n"
    );
    assert_eq!(unloading(&host, "unrelated"), "");
}

#[test]
fn an_unknown_holder_of_ib_core_may_be_the_driver_of_an_unknown_device() {
    let host = Tree::of("roce-storage");
    host.roce(&host.function("0000:5e:00.0", "newnic"), "rdma0", "ens2", Some("203.0.113.1"));
    host.install("extra/new_verbs.ko", &["ib_core"]);
    host.load("new_verbs", &["ib_core", "newnic"]);
    assert_mentions(&unloading(&host, "new_verbs"), "it removes rdma0\n");
}

#[test]
fn refuses_a_dummy_module_whether_or_not_it_is_loaded() {
    for (dummy, yaml) in [
        ("rdma_rxe", "devices: {rxe0: {type: rxe, netdev: ens1f0np0}}"),
        ("rdma_rxe", "modules: [rdma_rxe]"),
        ("siw", "modules: [siw]"),
        ("rpcrdma", "modules: [rpcrdma]"),
        ("irdma", "modules: [irdma]"),
    ] {
        let host = ofed(dummy);
        assert_mentions(&said(&plan(host.root(), yaml).exits(1), "vendor-stack"), dummy);
        host.load(dummy, &["mlx_compat"]);
        assert_mentions(&said(&plan(host.root(), yaml).exits(1), "vendor-stack"), dummy);
    }
}

#[test]
fn takes_the_real_modules_of_a_vendors_stack() {
    let host = ofed("rdma_rxe");
    assert_eq!(changes(&host, "modules: [nvme_rdma]"), ["module/nvme_rdma state present"]);
    host.load("nvme_rdma", &["rdma_cm", "ib_core", "mlx_compat"]);
    check(host.root(), "modules: [nvme_rdma, mlx5_ib]").exits(0);
}

#[test]
fn a_loaded_dummy_can_be_unloaded_and_is_not_exported() {
    let host = ofed("rpcrdma");
    host.load("rpcrdma", &["mlx_compat"]);
    let yaml = "modules: {rpcrdma: {state: absent}}";
    assert_eq!(changes(&host, yaml), ["module/rpcrdma state absent"]);
    assert_omits(&stated(&round_trip(host.root())), "rpcrdma");
}
