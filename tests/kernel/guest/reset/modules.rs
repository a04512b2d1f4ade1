//! Unloads the modules that tests loaded.

use std::collections::BTreeSet;
use std::fs;

use super::Guest;

pub struct Modules(BTreeSet<String>);

impl Modules {
    pub fn record() -> Self {
        Self(loaded().into_iter().collect())
    }

    pub fn restore(&self, guest: &Guest) {
        if guest.module_loaded("rdma_cm") {
            // Each folder made there holds the module, even when configfs is not mounted.
            guest.sh("busybox mount -t configfs configfs /sys/kernel/config
                      busybox rmdir /sys/kernel/config/rdma_cm/*/ || true
                      busybox umount /sys/kernel/config");
        }
        // Every RDMA module holds ib_core. Others may stay: some cannot be unloaded at all.
        guest.wait_until("the RDMA modules are unloaded", || {
            self.unload_new(guest);
            !guest.module_loaded("ib_core")
        });
    }

    /// Unloading one module may free another, so this repeats while it makes progress.
    fn unload_new(&self, guest: &Guest) {
        let mut tried = Vec::new();
        loop {
            let mut new = loaded();
            new.retain(|module| !self.0.contains(module));
            if new.is_empty() || new == tried {
                return;
            }
            guest.try_sh(&format!("rmmod {}", new.join(" ")));
            tried = new;
        }
    }
}

/// The newest comes first, and so each before those that it needs.
fn loaded() -> Vec<String> {
    let table = fs::read_to_string("/proc/modules").unwrap();
    let names = table.lines().filter_map(|line| line.split(' ').next());
    names.map(str::to_owned).collect()
}
