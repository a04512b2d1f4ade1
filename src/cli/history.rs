//! `rdmactl history`.

use clap::Args;

use super::{Exit, Stop, TextOrJson, output};
use crate::engine::Store;
use crate::model::{Code, Finding};
use crate::report;
use crate::sys::{Host, identity};

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl history
  rdmactl history 7                 apply 7 in full
  rdmactl history --format json     with each apply's actions")]
pub struct Arguments {
    /// Only the apply with this ID, with its actions
    #[arg(value_name = "N")]
    id: Option<u64>,
    /// How to print the list
    #[arg(long, value_enum, default_value = "text")]
    format: TextOrJson,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let store = Store::system(identity::observe(&Host::live()));
    let ended = store.history()?.into_iter().map(|(_, path)| store.read(&path));
    let unfinished = store.unfinished().transpose().map(|found| found.map(|(_, record)| record));
    let (mut records, mut damaged) = (Vec::new(), Vec::new());
    for record in ended.chain(unfinished) {
        match record {
            Ok(record) => records.push(record),
            Err(failure) if !identity::is_root() => {
                return Err(failure.hint("the history is for root only").into());
            }
            Err(failure) => damaged.push(Finding::failed(Code::StateDamaged, failure)),
        }
    }
    if let Some(id) = arguments.id {
        let Some(record) = records.iter().find(|own| own.header.id == id) else {
            let finding =
                Finding::blocker(Code::NoSuchApply, format!("the history has no apply {id}"));
            return Err([
                damaged,
                vec![finding.hint("`rdmactl history` lists those that it keeps")],
            ]
            .concat()
            .into());
        };
        match arguments.format {
            TextOrJson::Text => output::print(&report::history::in_full(record)),
            TextOrJson::Json => output::json(&report::history::json(std::slice::from_ref(record))),
        }
        return Ok(Exit::Success);
    }
    match arguments.format {
        TextOrJson::Text if records.is_empty() && !damaged.is_empty() => {}
        TextOrJson::Text => output::print(&report::history::text(&records)),
        TextOrJson::Json => output::json(&report::history::json(&records)),
    }
    if damaged.is_empty() { Ok(Exit::Success) } else { Err(damaged.into()) }
}
