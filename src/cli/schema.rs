//! `rdmactl schema`.

use clap::{Args, ValueEnum};

use super::{Exit, Stop, output};
use crate::report::schema;

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl schema >rdmactl.schema.json     for an editor's YAML support
  rdmactl schema result")]
pub struct Arguments {
    /// Which schema
    #[arg(value_enum, default_value = "config")]
    of: Subject,
}

#[derive(Clone, Copy, ValueEnum)]
enum Subject {
    Config,
    Result,
    Probe,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let schema = match arguments.of {
        Subject::Config => schema::config(),
        Subject::Result => schema::result(),
        Subject::Probe => schema::probe(),
    };
    output::json_styled(&schema, true);
    Ok(Exit::Success)
}
