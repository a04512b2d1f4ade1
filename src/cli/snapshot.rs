//! `rdmactl snapshot`.

use std::path::PathBuf;

use clap::{Args, ValueHint};

use super::target::TargetArguments;
use super::{Exit, Stop};
use crate::catalog::Spec;
use crate::config::{Config, Merged};
use crate::fleet;

#[derive(Args)]
#[command(after_help = "Examples:
  ssh node7 sudo rdmactl snapshot >snapshots/node7.json
  rdmactl snapshot -f host.yaml >host.json      then: rdmactl check -f host.yaml --from host.json")]
pub struct Arguments {
    /// Also include the modules, sysctls, paths and libraries that this config names. Can be given more than once
    #[arg(short = 'f', long = "file", value_name = "PATH", conflicts_with = "from", value_hint = ValueHint::AnyPath)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    target: TargetArguments,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let config =
        (!arguments.files.is_empty()).then(|| Config::load(&arguments.files)).transpose()?;
    let nothing = Spec::default();
    Ok(arguments.target.each(|target| {
        let merged = config.as_ref().map(|config| config.for_host(&target.identity));
        let merged = merged.transpose()?;
        let spec = merged.as_ref().map_or(&nothing, Merged::spec);
        let snapshot = target.look(|host| fleet::take(host, spec))?;
        arguments.target.print_json(&fleet::to_json(snapshot.into_owned()));
        Ok(Exit::Success)
    }))
}
