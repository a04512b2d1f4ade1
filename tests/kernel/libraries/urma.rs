//! URMA with devices. No kernel here has any, so the library and its sysfs are stand-ins.

use super::*;

/// Runs rdmactl on a host with `udma2` and `bonding_dev_0`.
fn with_devices(guest: &Guest, arguments: &str) -> Run {
    guest.write(
        "/tmp/devices",
        "cp -a /sys/class/net /tmp/class/
         mount --bind /tmp/class /sys/class
         mount -t tmpfs nodes /dev/uburma
         cp -a /tmp/nodes/. /dev/uburma
         exec rdmactl \"$@\"",
    );
    guest.try_sh(&format!("unshare -m bash -e /tmp/devices {arguments}"))
}

#[test]
fn explains_each_thing_between_a_device_and_its_programs() {
    let guest = Guest::fresh();
    guest.sh(&(install(&guest, "urma", "/usr/local/lib")
        + "ldconfig
           mkdir -p /dev/uburma /tmp/nodes /tmp/class/{uburma,ubcore}
           cd /tmp/class/ubcore
           mkdir -p ubcore bonding_dev_0 udma2/{port0,eids}
           echo ub_agg >bonding_dev_0/driver_name
           echo udma >udma2/driver_name
           echo 4 >udma2/port0/state
           echo 0000:0000:0000:0000:0000:ffff:c000:0201 >udma2/eids/eid0"));
    let yaml = "urma: {devices: {udma2: {expect: {state: active, eids: '>=1'}}}}";
    let check = format!("check --format json -f {}", guest.config(yaml).display());
    let code = "urma-device-without-provider";

    let no_kernel = guest.check(yaml).exits(2);
    no_kernel.finds("unmet", "urma-module-missing", &["ubcore, uburma"]);
    no_kernel.finds("unmet", "urma-device-missing", &["udma2"]);

    let with_module = format!("modules: [ib_umad]\n{yaml}");
    let waiting = guest.plan(&with_module).exits(0);
    waiting.finds("deferred", "urma-deferred", &["once the modules are loaded"]).has_findings(1);
    guest.apply(&with_module).exits(2).finds("unmet", "urma-device-missing", &["udma2"]);

    let no_provider = with_devices(&guest, &check).exits(2);
    no_provider.finds("unmet", code, &["udma2", "is not installed"]);
    no_provider.finds("warning", "urma-device-unusable", &["bonding_dev_0", "cannot open"]);

    guest
        .sh(&(install(&guest, "udma", "/usr/local/lib/urma")
            + "chmod 644 /usr/local/lib/urma/*udma*"));
    with_devices(&guest, &check).exits(2).finds("unmet", code, &["execute bit"]);

    guest.sh("chmod 755 /usr/local/lib/urma/*; touch /tmp/nodes/{udma2,bonding_dev_0}");
    with_devices(&guest, &check).exits(0).has_findings(0);

    let exported = with_devices(&guest, "export").exits(0).stdout;
    assert!(exported.contains("[ubagg, udma]") && exported.contains("eids: 1"), "{exported}");
    with_devices(&guest, &format!("check -f {}", guest.config(&exported).display())).exits(0);
}

#[test]
fn falls_back_to_the_plain_name_and_the_packaged_providers() {
    let guest = Guest::fresh();
    guest.check("urma: {}").exits(2).finds("unmet", "library-not-found", &["liburma.so.0"]);

    // The loader searches this folder even without its cache.
    let folder = "/usr/lib/x86_64-linux-gnu";
    guest.sh(&(install(&guest, "urma", folder)
        + &install(&guest, "udma", "/usr/lib64/urma")
        + &format!("cd {folder}; mv liburma.so{{.0,}}; mv urma/liburma_ubagg.so{{.0,}}")));

    let checked = guest.check("urma: {providers: [ubagg, udma]}").exits(0);
    checked.finds("warning", "urma-module-missing", &["ubcore"]);
}
