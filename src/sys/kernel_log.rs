//! What the kernel logs from a given moment on.

use std::fs::{File, OpenOptions};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::OpenOptionsExt;

use crate::model::Failure;

pub struct KernelLog(Option<File>);

impl KernelLog {
    /// Without access to the log, there will be nothing to tell.
    pub fn from_now() -> Self {
        let file = OpenOptions::new()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open("/dev/kmsg")
            .ok();
        Self(file.and_then(|mut file| file.seek(SeekFrom::End(0)).ok().map(|_| file)))
    }

    /// Adds the first messages since then, which often hold the only real cause.
    pub fn explain(self, mut failure: Failure) -> Failure {
        const SHOWN: usize = 6;
        let Some(mut file) = self.0 else { return failure };
        let mut buffer = [0; 8192];
        let messages = std::iter::from_fn(|| {
            let length = file.read(&mut buffer).ok().filter(|&length| length > 0)?;
            let record = String::from_utf8_lossy(&buffer[..length]);
            Some(record.split_once(';')?.1.lines().next()?.to_owned())
        });
        let messages: Vec<_> = messages.take(SHOWN).collect();
        if !messages.is_empty() {
            failure.message += &format!("; the kernel logged: {}", messages.join(" | "));
        }
        failure
    }
}
