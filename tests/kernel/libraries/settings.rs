//! libfabric.conf.

use super::*;

#[test]
fn settings_reach_the_file_that_the_copy_reads() {
    let guest = Guest::fresh();
    let mut config = "libfabric:\n  settings: {FI_PROVIDER: udp, FI_LOG_LEVLE: warn}\n".to_owned();
    let (mut file, mut flags) = ("/etc/libfabric.conf", None);
    if guest.is_bookworm() {
        guest.plan(&config).exits(1).finds("blocker", "libfabric-no-config-file", &["1.18"]);
        if !install_conda(&guest) {
            return;
        }
        // It needs a newer libefa than bookworm's, so its whole folder is promoted.
        config.push_str("  select: true\n  search: /opt/libfabric-1.22.0");
        (file, flags) = ("/opt/libfabric-1.22.0/etc/libfabric.conf", Some("--allow-disruption"));
    }
    guest.write(file, "FI_PROVIDER=tcp\n");

    let mistyped = "FI_MR_CACHE_MAX_SIZE: 4G, FI_FORK_UNSAFE: y";
    (guest.plan(&config.replace("FI_LOG_LEVLE: warn", mistyped)).exits(1))
        .finds("blocker", "libfabric-invalid-value", &["MAX_SIZE", "write 4294967296"])
        .finds("blocker", "libfabric-invalid-value", &["FI_FORK_UNSAFE", "write 1"]);
    let applied = guest.apply_with(&config, flags.as_slice()).exits(0);

    applied.finds("warning", "libfabric-unknown-setting", &["FI_LOG_LEVEL?"]);
    let offers = guest.sh("fi_info");
    assert!(offers.contains("provider: udp") && !offers.contains("provider: tcp"), "{offers}");
    guest.rdmactl(&["revert"]).exits(0);
    assert_eq!(guest.read(file), "FI_PROVIDER=tcp");
}

#[test]
fn two_owners_share_the_file_but_not_a_setting() {
    let guest = Guest::fresh();
    guest.sh(&install_amazon(&guest));
    let config =
        |owner, settings| format!("owner: {owner}\nlibfabric: {{settings: {{{settings}}}}}");
    let settings = || guest.sh("grep = /opt/amazon/efa/etc/libfabric.conf | sort");

    guest.apply(&config("ann", "FI_PROVIDER: tcp")).exits(0);
    let refused = guest.apply(&config("bob", "FI_PROVIDER: verbs")).exits(1);
    guest.apply(&config("bob", "FI_LOG_LEVEL: warn")).exits(0);

    refused.finds("blocker", "setting-owned-by-other", &["ann", "FI_PROVIDER"]);
    assert_eq!(settings(), "FI_LOG_LEVEL=warn\nFI_PROVIDER=tcp");
    guest.apply_with(&config("ann", ""), &["--prune"]).exits(0);
    assert_eq!(settings(), "FI_LOG_LEVEL=warn");
}

#[test]
fn writes_no_settings_where_another_user_could_redirect_them() {
    let guest = Guest::fresh();
    guest.sh(&(install_amazon(&guest) + "install -d -o tester /opt/amazon/efa/etc"));

    let refused = guest.apply("libfabric: {settings: {FI_PROVIDER: tcp}}").exits(1);

    refused.finds("blocker", "settings-file-untrusted", &["/opt/amazon/efa/etc"]);
    assert_eq!(guest.sh("ls /opt/amazon/efa/etc"), "");
}
