//! liburma and its providers.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use super::*;

const CONFIG: &str = "urma: {library: '@/urma/liburma.so.0'}";
const PROVIDER: &str = "urma/urma/liburma_ubagg.so.0";

#[test]
fn a_library_that_initialises_passes() {
    StandIns::new().check(CONFIG).exits(0);
}

#[test]
fn explains_a_provider_without_its_execute_bit_in_the_librarys_words() {
    let stand_ins = StandIns::new();
    fs::set_permissions(stand_ins.path(PROVIDER), Permissions::from_mode(0o644)).unwrap();
    (stand_ins.check(CONFIG).exits(2))
        .finds("unmet", "urma-provider-not-executable", &["chmod a+x", PROVIDER])
        .finds("unmet", "urma-init-failed", &["status 0x1000: no provider was loaded"]);
}

#[test]
fn tells_a_missing_provider_from_a_broken_one() {
    let stand_ins = StandIns::new();
    fs::write(stand_ins.path(PROVIDER), "text ".repeat(99)).unwrap();
    (stand_ins.check(&CONFIG.replace('}', ", providers: [ubagg, other]}")).exits(2))
        .finds("unmet", "library-load-failed", &[PROVIDER, "invalid ELF header"])
        .finds("unmet", "urma-provider-missing", &["liburma_other.so.0", "/usr/lib64/urma"]);
}

#[test]
fn names_missing_entry_points_and_the_call_that_crashed() {
    let stand_ins = StandIns::new();
    let check = |folder| stand_ins.check(&CONFIG.replace("urma/", folder));
    check("urma-incomplete/").finds("unmet", "library-missing-symbol", &["urma_get_eid_list"]);
    check("urma-crash/").finds("unmet", "library-crashed", &["SIGSEGV in urma_get_device_list"]);
}
