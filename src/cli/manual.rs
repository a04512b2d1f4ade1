//! `rdmactl manual`, which is hidden: packages are built with it.

use std::path::PathBuf;

use clap::{Args, CommandFactory};

use super::{CommandLine, Exit, Stop};
use crate::model::While;

#[derive(Args)]
pub struct Arguments {
    /// The folder to write a man page for each command into
    folder: PathBuf,
}

pub fn run(Arguments { folder }: Arguments) -> Result<Exit, Stop> {
    let written = clap_mangen::generate_to(CommandLine::command(), &folder);
    written.cannot(format_args!("write man pages to {}", folder.display()))?;
    Ok(Exit::Success)
}
