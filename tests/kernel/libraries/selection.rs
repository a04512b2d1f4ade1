//! Which libfabric programs get.

use super::*;
use crate::faults::survives_every_fault;

const DROP_IN: &str = "/etc/ld.so.conf.d/00-rdmactl-libfabric.conf";
const SELECT_1_9: &str = "libfabric: {version: 1.9, select: true, search: /opt/old}";

#[test]
fn a_real_copy_wins_over_the_vendors_until_it_is_reverted() {
    let guest = Guest::fresh();
    guest.sh(&install_amazon(&guest));
    let debian = debian_version(&guest);
    let config = format!("libfabric: {{version: {debian}, select: true}}");

    let applied = guest.apply(&config).exits(0);

    assert_eq!(applied.actions()[0]["changes"][0]["before"], "2.4.0amzn5.0");
    assert_eq!(version_that_programs_get(&guest), debian);
    assert_eq!(guest.sh("ls /etc/rdmactl-libfabric"), "libfabric.so.1");
    let exported = guest.rdmactl(&["export"]).exits(0).stdout;
    assert!(exported.contains("select: true") && exported.contains(debian), "{exported}");
    guest.check(&exported).exits(0);

    guest.rdmactl(&["revert"]).exits(0);
    assert_eq!(version_that_programs_get(&guest), "2.4.0amzn5.0");
    guest.sh(&format!("test ! -e {DROP_IN} -a ! -e /etc/rdmactl-libfabric"));
}

#[test]
fn three_real_copies_work_side_by_side_and_one_is_selected() {
    let guest = Guest::fresh();
    if !install_conda(&guest) {
        return;
    }
    guest.sh("echo /opt/libfabric-1.22.0/lib >/etc/ld.so.conf.d/000_efa.conf; ldconfig");
    let debian = debian_version(&guest);
    let config = format!(
        "libfabric:
           version: '<1.17'
           select: true
           search: [/opt/libfabric-*/lib]
           also:
             - {{path: /opt/libfabric-1.22.0/lib/libfabric.so.1, version: 1.22}}
             - {{path: /opt/libfabric-1.15.2/lib/libfabric.so.1, version: 1.15.2}}
             - {{path: /usr/lib/x86_64-linux-gnu/libfabric.so.1, version: {debian}}}"
    );

    let planned = guest.plan(&config).exits(0);
    guest.apply(&config).exits(0);

    assert_eq!(version_that_programs_get(&guest), "1.15.2");
    planned.finds("warning", "libfabric-downgrade", &["FABRIC_1.7"]);
    guest.rdmactl(&["revert"]).exits(0);
    assert_eq!(version_that_programs_get(&guest), "1.22.0");
}

#[test]
fn a_copy_that_needs_its_folder_is_disruptive_and_names_what_comes_along() {
    let guest = Guest::fresh();
    guest.sh(&install(&guest, "with-helper", "/opt/mpi/lib"));
    let config = "libfabric: {version: '1.30', select: true, search: /opt/mpi}";

    let refused = guest.apply_with(config, &["--format", "text"]).exits(1);
    let said = format!("{}{}", refused.stdout, refused.stderr);
    assert!(said.contains("other libraries in /opt/mpi/lib: libhelper.so.1"), "{refused}");
    guest.sh(&format!("test ! -e {DROP_IN}"));

    guest.apply_with(config, &["--allow-disruption"]).exits(0);
    assert_eq!(version_that_programs_get(&guest), "1.30.0");
    guest.rdmactl(&["revert"]).exits(0);
    assert!(!guest.sh("ldconfig -p").contains("/opt/mpi"));
}

#[test]
fn says_which_copy_shadows_the_wanted_one_and_why() {
    let guest = Guest::fresh();
    guest.sh(&(install(&guest, "amazon", "/opt/amazon/efa/lib")
        + "echo /opt/amazon/efa/lib >/etc/ld.so.conf.d/zz-efa.conf; ldconfig"));
    let (debian, vendor) = (debian_version(&guest), "2.4.0amzn5.0 at /opt/amazon/efa/lib");

    let checked = guest.check("libfabric: {version: '>=2.4'}").exits(2);
    let status = guest.rdmactl(&["status", "--libraries"]).exits(0);

    let texts = [debian, "x86_64-linux-gnu.conf", vendor, "select: true"];
    checked.finds("unmet", "libfabric-version", &texts);
    for text in [&format!("programs get {debian}"), texts[1], vendor, "zz-efa.conf", "UCX: 1."] {
        assert!(status.stdout.contains(text), "{text} in {status}");
    }
}

#[test]
fn refuses_a_selection_that_could_not_work() {
    let guest = Guest::fresh();
    guest.sh(&(install_amazon(&guest) + &install(&guest, "1.9", "/opt/old")));

    let no_match = guest.apply(&SELECT_1_9.replace("1.9", "1.8")).exits(1);
    no_match.finds("blocker", "libfabric-no-match", &["1.9.1 at /opt/old", "amzn"]);

    guest.sh("chown tester /opt/old");
    let untrusted = guest.apply(SELECT_1_9).exits(1);
    untrusted.finds("blocker", "libfabric-no-match", &["/opt/old belongs to user"]);

    guest.sh("chown root /opt/old; sed -i '1i /opt/amazon/efa/lib' /etc/ld.so.conf");
    let outranked = guest.apply(SELECT_1_9).exits(1);
    outranked.finds("blocker", "libfabric-unselectable", &["/etc/ld.so.conf lists"]);
    guest.sh(&format!("test ! -e {DROP_IN}"));
}

#[test]
fn names_what_would_beat_the_selection_or_keep_it_from_being_made() {
    let guest = Guest::fresh();
    guest.sh(&(install_amazon(&guest) + &install(&guest, "1.9", "/opt/old")));
    let refused = |cause: &str| {
        guest.apply(SELECT_1_9).exits(1).finds("blocker", "libfabric-unselectable", &[cause]);
        guest.sh(&format!("test ! -e {DROP_IN}"));
    };

    guest.sh("echo /opt/amazon/efa/lib/libfabric.so.1 >/etc/ld.so.preload");
    refused("named in /etc/ld.so.preload");
    guest.sh("rm /etc/ld.so.preload");

    let hwcaps = "/usr/lib/x86_64-linux-gnu/glibc-hwcaps/x86-64-v2";
    guest.sh(&(install(&guest, "with-helper", hwcaps) + "ldconfig"));
    assert_eq!(version_that_programs_get(&guest), "1.30.0");
    refused("in a glibc-hwcaps folder");

    guest.sh(&format!("rm -r {hwcaps}; ldconfig; mv /usr/sbin/ldconfig /tmp"));
    refused("ldconfig is not installed");
    guest.sh("mv /tmp/ldconfig /usr/sbin");
}

#[test]
fn skips_a_copy_that_finds_no_provider() {
    let guest = Guest::fresh();
    guest.sh(&install(&guest, "intel", "/opt/intel/oneapi/mpi/2021.14/opt/mpi/libfabric/lib"));
    let texts = ["2.9.0-impi", "finds no provider", "FI_PROVIDER_PATH"];

    let applied = guest.apply("libfabric: {select: true}").exits(0);
    let refused = guest.apply("libfabric: {select: true, version: 2.9}").exits(1);

    applied.finds("warning", "libfabric-copy-skipped", &texts);
    refused.finds("blocker", "libfabric-no-match", &texts);
    assert_eq!(version_that_programs_get(&guest), debian_version(&guest));

    let with_path = |path| {
        format!("libfabric: {{select: true, version: 2.9, settings: {{FI_PROVIDER_PATH: {path}}}}}")
    };
    guest.plan(&with_path("/opt/typo")).exits(1).finds("blocker", "libfabric-no-match", &texts);
    guest.plan(&with_path("/opt/intel/oneapi")).exits(0);
    guest.sh("install -d -o tester /opt/theirs");
    assert!(guest.plan(&with_path("/opt/theirs")).exits(1).stdout.contains("/opt/theirs"));

    // It is no better when programs get it already.
    guest.sh("echo /opt/intel/oneapi/mpi/*/opt/mpi/libfabric/lib >/etc/ld.so.conf.d/000_intel.conf; ldconfig");
    assert_eq!(version_that_programs_get(&guest), "2.9.0-impi");
    guest.apply("libfabric: {select: true}").exits(0);
    assert_eq!(version_that_programs_get(&guest), debian_version(&guest));
}

#[test]
fn a_provider_that_crashes_hides_no_version_and_is_not_selected() {
    let guest = Guest::fresh();
    guest.sh(&(install_amazon(&guest) + &install(&guest, "provider-crash", "/opt/old")));

    let refused = guest.apply(SELECT_1_9).exits(1);

    refused.finds("blocker", "libfabric-unselectable", &["1.9.2", "SIGSEGV in fi_getinfo"]);
}

#[test]
fn mends_a_lost_drop_in_and_ends_the_selection_only_when_pruning() {
    let guest = Guest::fresh();
    guest.sh(&(install_amazon(&guest) + &install(&guest, "1.9", "/opt/old")));
    guest.apply(SELECT_1_9).exits(0);

    // Programs still get 1.9, but only until someone runs ldconfig.
    guest.sh(&format!("rm {DROP_IN}"));
    let config = guest.config(SELECT_1_9);
    let command = "LD_LIBRARY_PATH=/opt/amazon/efa/lib rdmactl apply --format json -f";
    let mended = guest.try_sh(&format!("{command} {}", config.display())).exits(0);
    mended.finds("warning", "libfabric-environment", &["LD_LIBRARY_PATH", "/opt/amazon"]);
    guest.sh("ldconfig");
    assert_eq!(version_that_programs_get(&guest), "1.9.1");

    guest.apply("version: 1\nmodules: [igb]").exits(0).finds("warning", "undeclared", &[DROP_IN]);
    guest
        .apply_with("libfabric: {version: 2.4, settings: {FI_PROVIDER: tcp}}", &["--prune"])
        .exits(0);
    assert_eq!(version_that_programs_get(&guest), "2.4.0amzn5.0");
    guest.sh("grep -qx FI_PROVIDER=tcp /opt/amazon/efa/etc/libfabric.conf");
    guest.sh("test ! -e /etc/rdmactl-libfabric");
}

#[test]
fn a_selection_and_its_settings_survive_every_fault() {
    let guest = Guest::fresh();
    survives_every_fault(
        &guest,
        &install(&guest, "amazon", "/opt/amazon/efa/lib"),
        "libfabric: {version: 2.4, select: true, settings: {FI_PROVIDER: tcp}}",
        &[],
    );
    assert_eq!(version_that_programs_get(&guest), "2.4.0amzn5.0");
}
