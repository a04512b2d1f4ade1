//! `rdmactl completions`.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use super::{CommandLine, Exit, Stop, output};

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl completions bash >/etc/bash_completion.d/rdmactl")]
pub struct Arguments {
    /// The shell
    shell: Shell,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let mut script = Vec::new();
    clap_complete::generate(arguments.shell, &mut CommandLine::command(), "rdmactl", &mut script);
    output::print_plain(&String::from_utf8_lossy(&script));
    Ok(Exit::Success)
}
