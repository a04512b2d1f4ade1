//! An adapter's firmware settings, through mstflint's `mstconfig`.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Host, process};
use crate::model::{Failure, PciAddress, text};

const PROGRAM: &str = "mstconfig";
/// Older releases pad a key to this, and put no space after a longer one.
const NARROWEST_KEY_COLUMN: usize = 36;

/// By key.
pub type Table = BTreeMap<String, Row>;

/// Each value is like `8` or `ETH(2)`. Old firmware tells only the last.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub default: Option<String>,
    pub current: Option<String>,
    pub next_boot: String,
    pub is_read_only: bool,
}

/// With no keys, all but the items of arrays. One key that the card lacks fails it.
pub fn query(host: &Host, address: &PciAddress, keys: &[&str]) -> Result<Table, Failure> {
    let output = run(host, &[&["-d", address, "-e", "query"], keys].concat())?;
    let table = parse(&output, keys);
    if table.is_empty() || keys.iter().any(|&key| !table.contains_key(key)) {
        let message = format!("the output of {PROGRAM} was not understood");
        return Err(
            Failure::new(message).hint(format!("compare with `{PROGRAM} -d {address} -e query`"))
        );
    }
    Ok(table)
}

pub fn set(
    host: &Host,
    address: &PciAddress,
    values: &BTreeMap<String, String>,
) -> Result<(), Failure> {
    host.require_firmware_writes()?;
    let pairs = Vec::from_iter(values.iter().map(|(key, value)| format!("{key}={value}")));
    let pairs = pairs.iter().map(String::as_str);
    // A second -y would also agree to a reset of the card.
    run(host, &Vec::from_iter(["-d", address, "-y", "set"].into_iter().chain(pairs))).map(drop)
}

fn run(host: &Host, arguments: &[&str]) -> Result<String, Failure> {
    host.require_live()?;
    let missing = || Failure::new(format!("{PROGRAM} is not installed")).hint("install mstflint");
    let (path, limit) = (process::find(PROGRAM).ok_or_else(missing)?, 6 * host.adapter_timeout());
    let finished = process::capture(process::clean_command(path).args(arguments), &[], limit)?;
    let output = String::from_utf8_lossy(&finished.stdout).into_owned();
    // It writes its errors to stdout.
    let errors = output.lines().filter_map(|line| Some(line.split_once("-E- ")?.1));
    let said = Vec::from_iter(errors.chain(finished.stderr.lines()).map(text::shorten)).join("; ");
    match finished.status {
        Some(status) if status.success() => Ok(output),
        Some(status) if said.is_empty() => {
            Err(Failure::new(format!("{PROGRAM} ended with {status}")).hint("run it by hand"))
        }
        Some(_) => Err(Failure::new(format!("{PROGRAM} says: {}", said.trim()))),
        None => {
            let limit = humantime::format_duration(limit);
            Err(Failure::new(format!("{PROGRAM} did not finish within {limit}"))
                .hint("the card's firmware may hang: look at `dmesg`"))
        }
    }
}

/// Leaves out the rows that it does not understand. `keys` are those that were asked for.
pub fn parse(output: &str, keys: &[&str]) -> Table {
    let mut lines = output.lines().skip_while(|line| !line.starts_with("Configurations:"));
    let header = Vec::from_iter(lines.next().unwrap_or_default().split_whitespace().skip(1));
    let [has_default, has_current] = match header[..] {
        ["Default", "Current", "Next", "Boot"] => [true, true],
        ["Default", "Next", "Boot"] => [true, false],
        ["Current", "Next", "Boot"] => [false, true],
        ["Next", "Boot"] => [false, false],
        _ => return Table::new(),
    };
    let row = |line: &str| {
        let line = line.strip_prefix(['*', ' '])?;
        let (is_read_only, line) =
            line.strip_prefix("RO ").map_or((false, line), |own| (true, own));
        let (line, first) = (line.trim_start(), line.split_whitespace().next()?);
        let long =
            keys.iter().filter(|own| own.len() >= NARROWEST_KEY_COLUMN && first.starts_with(**own));
        let key = long.max_by_key(|own| own.len()).map_or(first, |own| own);
        let mut values = line.strip_prefix(key)?.split_whitespace().map(str::to_owned);
        let mut column =
            |is_shown: bool| if is_shown { values.next().map(Some) } else { Some(None) };
        let (default, current, next_boot) =
            (column(has_default)?, column(has_current)?, column(true)??);
        let [default, current] = [default, current].map(|own| own.filter(|own| own != "N/A"));
        (values.next().is_none() && next_boot != "N/A")
            .then(|| (key.to_owned(), Row { default, current, next_boot, is_read_only }))
    };
    lines.filter_map(row).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(default: Option<&str>, current: Option<&str>, next: &str, is_read_only: bool) -> Row {
        let [default, current] = [default, current].map(|own| own.map(str::to_owned));
        Row { default, current, next_boot: next.to_owned(), is_read_only }
    }

    #[test]
    fn reads_marks_and_columns() {
        let table = parse(include_str!("../../fuzz/seeds/firmware_tables/all-columns.txt"), &[]);
        assert_eq!(table.len(), 5);
        assert_eq!(table["NUM_OF_VFS"], row(Some("0"), Some("8"), "16", false));
        assert_eq!(table["ROCE_CONTROL"].next_boot, "ROCE_ENABLE(2)");
        assert!(table["PCI_WIDTH"].is_read_only && table["PCI_BUS"].is_read_only);
    }

    #[test]
    fn reads_old_firmware_and_a_key_that_runs_into_its_value() {
        let key = "PCI_DOWNSTREAM_PORT_OWNER_CAPABILITY";
        let output =
            format!("Configurations:   Next Boot\n         {key}True(1)\n   OTHER  1  2\n");
        assert_eq!(
            parse(&output, &[key]),
            [(key.to_owned(), row(None, None, "True(1)", false))].into()
        );
        assert_eq!(parse("Configurations:  Next Boot  New\n   A  1  2\n", &[]), Table::new());
    }
}
