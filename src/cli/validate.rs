//! `rdmactl validate`.

use clap::Args;

use super::arguments::ConfigArguments;
use super::{Exit, Stop, output};
use crate::config;
use crate::model::text;
use crate::sys::{Host, identity};

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl validate -f fleet/
  rdmactl validate -f fleet/ --print --hostname gpu-17")]
pub struct Arguments {
    #[command(flatten)]
    config: ConfigArguments,
    /// Print the merged config
    #[arg(long)]
    print: bool,
    /// The host name to compare `when` with [default: this host's]
    #[arg(long, value_name = "NAME")]
    hostname: Option<String>,
    /// The DMI product name to compare `when` with [default: this host's]
    #[arg(long, value_name = "NAME")]
    product: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let config = arguments.config.load()?;
    let mut host = identity::observe(&Host::live());
    host.hostname = arguments.hostname.unwrap_or(host.hostname);
    host.product = arguments.product.or(host.product);
    let merged = config.for_host(&host)?;
    output::findings(merged.warnings());
    match arguments.print {
        true => output::print_plain(&config::to_yaml(&merged.to_value())),
        false => output::print(&format!(
            "The config is valid ({}).\n",
            text::count(config.files().len(), "file")
        )),
    }
    Ok(Exit::Success)
}
