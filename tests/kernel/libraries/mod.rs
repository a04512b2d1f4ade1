//! libfabric, UCX and URMA.

mod findings;
mod providers;
mod selection;
mod settings;
mod ucx;
mod urma;

use findings::Findings;

use crate::guest::{Guest, Run};

/// Shell text that installs a stand-in's folder as `folder`.
fn install(guest: &Guest, stand_in: &str, folder: &str) -> String {
    let source = guest.fixture("stand-in-libraries").join(stand_in);
    format!("mkdir -p {folder}; cp -r '{}'/. {folder}\n", source.display())
}

/// Shell text that installs a libfabric 2.4.0amzn5.0 as AWS's installer does.
fn install_amazon(guest: &Guest) -> String {
    install(guest, "amazon", "/opt/amazon/efa/lib")
        + "echo /opt/amazon/efa/lib >/etc/ld.so.conf.d/000_efa.conf; ldconfig\n"
}

/// Installs conda-forge's 1.15.2 and 1.22.0 in /opt, or says that the test is skipped.
fn install_conda(guest: &Guest) -> bool {
    let source = guest.fixture("conda-libfabric");
    let is_there = source.join("libfabric-1.22.0").exists();
    if is_there {
        guest.sh(&format!("cp -r '{}'/libfabric-* /opt/", source.display()));
    } else {
        guest.skip("the tests with libfabric from conda-forge, which need micromamba");
    }
    is_there
}

fn debian_version(guest: &Guest) -> &'static str {
    if guest.is_bookworm() { "1.17.0" } else { "2.1.0" }
}

/// What a program that links libfabric, and knows nothing of rdmactl, gets.
fn version_that_programs_get(guest: &Guest) -> String {
    guest.sh(&format!("'{}/fabric-program'", guest.fixture("stand-in-libraries").display()))
}
