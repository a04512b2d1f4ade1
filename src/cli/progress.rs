//! A progress bar, on a terminal and once an apply has taken a while.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::engine::Event;
use crate::model::text::printable;
use crate::workflow;

const PATIENCE: Duration = Duration::from_millis(500);

pub struct Progress {
    bar: ProgressBar,
    /// None once the bar is on show.
    began: Option<Instant>,
}

impl Default for Progress {
    fn default() -> Self {
        Self {
            bar: ProgressBar::with_draw_target(Some(0), ProgressDrawTarget::hidden()),
            began: Some(Instant::now()),
        }
    }
}

impl Progress {
    pub fn show(&mut self, event: workflow::Event<'_>) {
        // It would be torn up by the lines of `-v`.
        let is_logging = log::log_enabled!(log::Level::Debug);
        if self.began.take_if(|began| began.elapsed() > PATIENCE && !is_logging).is_some() {
            let style = ProgressStyle::with_template("{bar:30} {pos}/{len} {wide_msg}");
            self.bar.set_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        let (prefix, step) = match event {
            Event::Planned(steps) => return self.bar.inc_length(steps as u64),
            Event::Running(step) => {
                self.bar.inc(1);
                ("", step)
            }
            Event::Undoing(step) => ("undoing: ", step),
        };
        if !self.bar.is_hidden() {
            self.bar.set_message(format!("{prefix}{}", printable(&step.operation.to_string())));
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.bar.finish_and_clear();
    }
}
