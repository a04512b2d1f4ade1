//! Each way in which loading a library can go wrong.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;

/// A config that checks these folders' libfabrics by path.
fn also(folders: &[&str]) -> String {
    let items = folders.iter().map(|folder| format!("{{path: '@/{folder}/libfabric.so.1'}}"));
    format!("libfabric: {{also: [{}]}}", items.collect::<Vec<_>>().join(", "))
}

#[test]
fn reads_the_full_version_of_each_copy() {
    let stand_ins = StandIns::new();
    fs::rename(stand_ins.path("with-helper"), stand_ins.path("odd: name")).unwrap();
    let config = "libfabric:
        also:
          - {path: '@/1.9/libfabric.so.1', version: 1.9}
          - {path: '@/odd: name/libfabric.so.1', version: 1.30}
          - {path: '@/amazon/libfabric.so.1', version: 2.4.0amzn5}";

    stand_ins.check(config).exits(0).has_findings(0);
    let wrong = stand_ins.check(&config.replace("amzn5", "amzn6"));
    wrong.exits(2).has_findings(1).finds(
        "unmet",
        "libfabric-version",
        &["2.4.0amzn5.0", "2.4.0amzn6 is"],
    );
}

#[test]
fn tells_the_failures_apart() {
    let stand_ins = StandIns::new();
    fs::remove_file(stand_ins.path("with-helper/libhelper.so.1")).unwrap();
    fs::write(stand_ins.path("1.9/libfabric.so.1"), "text ".repeat(99)).unwrap();
    fs::create_dir_all(stand_ins.path("folder/libfabric.so.1")).unwrap();
    let folders = ["absent", "1.9", "folder", "with-helper", "incomplete", "crash", "quit"];

    (stand_ins.check(&also(&folders)).exits(2).has_findings(folders.len()))
        .finds("unmet", "library-not-found", &["absent/libfabric.so.1"])
        .finds("unmet", "library-load-failed", &["invalid ELF header"])
        .finds("unmet", "library-load-failed", &["not a regular file"])
        .finds("unmet", "library-load-failed", &["libhelper.so.1: cannot open shared object file"])
        .finds("unmet", "library-missing-symbol", &["lacks fi_strerror, fi_dupinfo"])
        .finds("unmet", "library-crashed", &["SIGSEGV in dlopen", "about to crash"])
        .finds("unmet", "library-crashed", &["exited with status 0"]);
}

#[test]
fn gives_up_on_a_library_that_hangs() {
    let stand_ins = StandIns::new();
    let config = also(&["hang"]);
    let outcome = stand_ins.check_with(&config, &[("RDMACTL_LIBRARY_TIMEOUT", "1s")]);
    outcome.exits(2).finds("unmet", "library-hung", &["hung"]);
}

#[test]
fn what_a_library_prints_becomes_a_warning() {
    let outcome = StandIns::new().check(&also(&["chatter"]));
    outcome.exits(0).finds("warning", "library-printed", &["a complaint", "json"]);
}

#[test]
fn notices_copies_that_load_alone_but_not_together() {
    let outcome = StandIns::new().check(&also(&["with-helper", "with-other-helper"]));
    outcome.exits(2).has_findings(1).finds("unmet", "libfabric-copies-clash", &["help_otherwise"]);
}

#[test]
fn the_callers_library_path_does_not_reach_the_library() {
    let stand_ins = StandIns::new();
    let config = also(&["with-helper"]);
    let other = stand_ins.path("with-other-helper");
    fs::rename(stand_ins.path("with-helper/libhelper.so.1"), other.join("libhelper.so.1")).unwrap();
    let outcome = stand_ins.check_with(&config, &[("LD_LIBRARY_PATH", other.to_str().unwrap())]);
    outcome.finds("unmet", "library-load-failed", &["libhelper.so.1"]);
}

#[test]
fn only_root_refuses_code_that_others_can_write() {
    let stand_ins = StandIns::new();
    for file in ["crash/libfabric.so.1", "with-helper/libhelper.so.1"] {
        fs::set_permissions(stand_ins.path(file), Permissions::from_mode(0o757)).unwrap();
    }
    let outcome = stand_ins.check(&also(&["crash", "with-helper"]));
    if nix::unistd::geteuid().is_root() {
        (outcome.has_findings(2))
            .finds(
                "blocker",
                "library-untrusted",
                &["crash/libfabric.so.1", "writable by everyone"],
            )
            .finds("blocker", "library-untrusted", &["libhelper.so.1", "chmod go-w"]);
    } else {
        outcome.has_findings(1).finds("unmet", "library-crashed", &[]);
    }
}

#[test]
fn a_ucx_that_has_event_moderation_accepts_it() {
    let stand_ins = StandIns::new();
    let config = "ucx: {library: '@/ucx/libucp.so.0', settings: {UCX_IB_TX_EVENT_MOD_PERIOD: 1ms}}";
    let outcome = stand_ins.check(config).exits(2);
    assert_eq!(outcome.has_findings(0).actions()[0]["changes"][0]["after"], "1ms");

    let absent = stand_ins.check(&config.replace("ucx/", "none/"));
    absent.finds("blocker", "library-not-found", &[]);
}

#[test]
fn a_ucx_that_reads_no_file_takes_no_settings() {
    let config =
        "ucx: {library: '@/ucx-1.10/libucp.so.0', settings: {UCX_IB_TX_EVENT_MOD_PERIOD: 1ms}}";
    let outcome = StandIns::new().check(config).exits(2);
    outcome.finds("blocker", "ucx-no-config-file", &["1.10.1", "came with 1.11"]);
    assert!(outcome.actions().is_empty());
}
