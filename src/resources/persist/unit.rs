//! The systemd unit: where it is, and its text where no package has brought it.

pub const NAME: &str = "rdmactl.service";
pub const LOCAL: &str = "/etc/systemd/system/rdmactl.service";
pub const PACKAGED: [&str; 2] =
    ["/usr/lib/systemd/system/rdmactl.service", "/lib/systemd/system/rdmactl.service"];
/// As `systemctl enable` makes it.
pub const LINK: &str = "/etc/systemd/system/multi-user.target.wants/rdmactl.service";
/// systemd keeps this folder for as long as the service runs.
pub const RUNTIME_FOLDER: &str = "/run/rdmactl-service";

/// Where a binary is copied that root cannot rely on finding at boot. With the version in the name,
/// no copy is ever overwritten.
pub const PROGRAM_COPY: &str = concat!("/usr/local/libexec/rdmactl-", env!("CARGO_PKG_VERSION"));
pub const PROGRAM_COPY_PREFIX: &str = "/usr/local/libexec/rdmactl-";

const HEADER: &str =
    "# Written by rdmactl for `persist: true`. Use `systemctl edit rdmactl` to change it.\n";
const TEXT: &str = include_str!("../../../packaging/rdmactl.service");

pub fn text(program: &str) -> String {
    HEADER.to_owned() + &TEXT.replace("/usr/bin/rdmactl", program)
}

pub fn is_ours(text: &str) -> bool {
    text.starts_with("# Written by rdmactl")
}

pub fn program(text: &str) -> Option<&str> {
    text.lines().find_map(|line| line.strip_prefix("ExecStart=")?.split(' ').next())
}

/// Whether a unit can name the path without quoting.
pub fn can_name(path: &str) -> bool {
    path.chars().all(|character| character.is_ascii_alphanumeric() || "/._+-".contains(character))
}
