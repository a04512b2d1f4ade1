use super::{RXE0, bound, outline, said};
use crate::guest::Guest;

#[test]
fn loads_and_unloads_only_what_is_declared() {
    let guest = Guest::fresh();
    guest.apply("modules: [rdma-ucm, ib_umad]").exits(0);
    assert!(guest.module_loaded("rdma_ucm") && guest.module_loaded("ib_umad"));

    let held = guest.apply("modules: {rdma_cm: {state: absent}}").exits(1);
    assert!(said(&held, "module-in-use").contains("rdma_ucm"));

    let unloaded =
        guest.apply("modules: {rdma_cm: {state: absent}, rdma_ucm: {state: absent}}").exits(0);
    assert_eq!(outline(&unloaded), ["delete module/rdma_ucm", "delete module/rdma_cm"]);
    assert!(!guest.module_loaded("rdma_cm") && guest.module_loaded("ib_uverbs"));
}

#[test]
fn unloading_the_driver_shows_each_device_that_it_destroys() {
    let guest = Guest::fresh();
    guest.sh("rdma link add one type rxe netdev eth0; rdma link add two type rxe netdev eth1");
    let applied = guest.apply("modules: {rdma_rxe: {state: absent}}").exits(0);
    assert_eq!(
        outline(&applied),
        ["delete device/one", "delete device/two", "delete module/rdma_rxe"]
    );
    assert!(!guest.module_loaded("rdma_rxe"));
    guest.rdmactl(&["revert"]).exits(0);
    assert_eq!(bound(&guest), "one:eth0 two:eth1");
}

#[test]
fn tells_built_in_from_missing() {
    let guest = Guest::fresh();
    guest.check("modules: {ipv6: , tcp_cubic: , siw: {state: absent}}").exits(0);
    said(&guest.plan("modules: {ipv6: {state: absent}}").exits(1), "module-built-in");

    guest.sh("sed -i /siw.ko/d /lib/modules/*/modules.dep");
    let missing =
        said(&guest.apply("devices: {siw0: {type: siw, netdev: eth0}}").exits(1), "module-missing");
    assert!(
        missing.contains(&guest.sh("uname -r")) && missing.contains("CONFIG_RDMA_SIW"),
        "{missing}"
    );
    assert!(!guest.is_up("eth0") && !guest.module_loaded("ib_core"));
    assert!(
        said(&guest.plan("modules: rdma_ucn").exits(1), "module-missing")
            .contains("did you mean rdma_ucm?")
    );
}

#[test]
fn a_failed_load_shows_the_kernels_own_message() {
    let guest = Guest::fresh();
    guest.write("/etc/modprobe.d/broken.conf", "options ib_core netns_mode=perhaps\n");
    let failure = said(&guest.apply(RXE0).exits(1), "action-failed");
    assert!(failure.contains("the kernel logged") && failure.contains("perhaps"), "{failure}");

    guest.write("/etc/modprobe.d/broken.conf", "install ib_umad /bin/true\n");
    assert!(
        said(&guest.apply("modules: ib_umad").exits(1), "action-failed")
            .contains("it is not loaded")
    );
}

#[test]
fn a_taken_roce_port_is_a_blocker() {
    let guest = Guest::fresh();
    guest.sh("ip link add tunnel type vxlan id 1 dstport 4791; ip link set tunnel up");
    said(&guest.plan(RXE0).exits(1), "roce-port-taken");
    guest.try_sh("modprobe rdma_rxe").exits(1);
}

#[test]
fn a_module_that_calls_itself_a_dummy_on_a_vendors_stack_is_refused() {
    let guest = Guest::fresh();
    guest.sh("cd /lib/modules/$(uname -r); mkdir -p updates/dkms
              python3 -c 'import lzma, sys; sys.stdout.buffer.write(lzma.open(sys.argv[1]).read())' $(modinfo -n dummy) |
                  tee updates/dkms/{ib_core,vendor_tool}.ko |
                  LC_ALL=C sed 's/ packets sent to it/dummy kernel module/' >updates/dkms/vendor_stub.ko
              depmod $(uname -r) $PWD/updates/dkms/*.ko");
    assert!(
        said(&guest.plan("modules: [vendor_stub]").exits(1), "vendor-stack")
            .contains("does nothing")
    );
    guest.plan("modules: [vendor_tool]").exits(0);
}
