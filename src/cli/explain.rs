//! `rdmactl explain`.

use clap::Args;
use strum::VariantArray;

use super::{Exit, Stop, output};
use crate::model::{Code, Finding, text};
use crate::report::explanations;

#[derive(Args)]
#[command(after_help = "Examples:
  rdmactl explain mtu-too-small     the code is in the brackets of `error[mtu-too-small]`
  rdmactl explain                   all codes, in Markdown")]
pub struct Arguments {
    /// The code of a finding
    code: Option<String>,
}

pub fn run(arguments: Arguments) -> Result<Exit, Stop> {
    let Some(typed) = arguments.code else {
        output::print_plain(&explanations::page());
        return Ok(Exit::Success);
    };
    // It may be pasted as `error[mtu-too-small]:`.
    let bare =
        typed.split(['[', ']']).nth(1).unwrap_or(&typed).trim().to_lowercase().replace('_', "-");
    let Ok(code) = bare.parse() else {
        let nearest = text::nearest(&bare, Code::VARIANTS.iter().map(|own| own.as_str()));
        let hint = nearest.map_or("`rdmactl explain` lists them all".to_owned(), |own| {
            format!("did you mean {own}?")
        });
        let finding = Finding::error(
            Code::Usage,
            format!("there is no finding code {}", text::shorten(&bare)),
        );
        output::findings(&[finding.hint(hint)]);
        return Ok(Exit::Usage);
    };
    output::print_plain(&explanations::one(code));
    Ok(Exit::Success)
}
