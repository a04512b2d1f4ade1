//! Settings, module parameters and virtual functions.

mod devices;
mod functions;
mod interfaces;
mod parameters;
mod rings;
mod system;

use crate::guest::Guest;

/// Defines `roce DEVICE FILE [VALUE]`, which leaves no mount and no folder behind.
const ROCE: &str = r#"roce() {
    local folder=/sys/kernel/config/rdma_cm/$1
    busybox mount -t configfs configfs /sys/kernel/config
    busybox mkdir "$folder"
    if (($# > 2)); then echo "$3" >"$folder/ports/1/$2"; else echo "$(<"$folder/ports/1/$2")"; fi
    busybox rmdir "$folder"
    busybox umount /sys/kernel/config
}
"#;

pub fn tos(guest: &Guest, device: &str) -> String {
    guest.sh(&format!("{ROCE} roce {device} default_roce_tos")).trim().to_owned()
}

#[track_caller]
fn assert_settled(guest: &Guest, config: &str) {
    let checked = guest.check(config).exits(0);
    assert!(checked.actions().is_empty(), "{checked}");
}
