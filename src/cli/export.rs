//! `rdmactl export`.

use clap::Args;
use serde_json::json;

use super::target::TargetArguments;
use super::{Exit, Stop, output};
use crate::catalog::Scope;
use crate::model::text::printable;
use crate::workflow::PlanOptions;
use crate::{config, fleet};

const NEVER_EXPORTED: &str = "\
# Never exported: interfaces with neither RDMA nor VFs, MAC addresses, neighbours,
# other routing rules, other programs' filters, DCB's buffers, other ethtool and devlink settings, the
# rates of VFs, other sysctls, module parameters that were set by hand, library settings of other
# owners, and `persist`. Only root can export the settings of PCIe and firmware.
# With --root, addresses and settings are left out too.
";

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl export >host.yaml              then `rdmactl check -f host.yaml` tells of any drift
  rdmactl export --from snapshots/       one YAML document per host, selected by `when`")]
pub struct Arguments {
    #[command(flatten)]
    target: TargetArguments,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let are_many = arguments.target.are_many();
    Ok(arguments.target.each(|target| {
        let snapshot = target.snapshot(Scope::Everything)?;
        let source = target.source()?;
        let export = fleet::export(&snapshot, |config| {
            source.plan(config, &PlanOptions::default(), Default::default(), false)
        })?;
        let mut yaml = String::new();
        if are_many {
            yaml += "---\n";
            yaml += &config::to_yaml(&json!({"when": {"hostname": target.name}}));
        }
        yaml += &config::to_yaml(&export.config);
        for (key, reason) in &export.left_out {
            let line = format!("# Left out {key}: {reason}");
            yaml.extend([
                &printable(&line).replace(['\u{feff}', '\u{fffe}', '\u{ffff}'], "?"),
                "\n",
            ]);
        }
        if !snapshot.topology.devices.is_empty() {
            yaml += NEVER_EXPORTED;
        }
        output::print_plain(&yaml);
        Ok(Exit::Success)
    }))
}
