//! `-v`.

use log::{LevelFilter, Log, Metadata, Record};

use super::output;
use crate::model::text::printable;
use crate::sys::child::LOG_PREFIX;

struct ToStderr;

impl Log for ToStderr {
    fn enabled(&self, metadata: &Metadata<'_>) -> bool {
        metadata.target().starts_with(env!("CARGO_CRATE_NAME"))
    }

    fn log(&self, record: &Record<'_>) {
        if self.enabled(record.metadata()) {
            output::print_error(&format!(
                "{LOG_PREFIX}{}\n",
                printable(&record.args().to_string())
            ));
        }
    }

    fn flush(&self) {}
}

pub fn start() {
    if log::set_logger(&ToStderr).is_ok() {
        log::set_max_level(LevelFilter::Debug);
    }
}
