//! Named switches, which features and private flags are.

use std::collections::BTreeMap;

use super::Review;
use crate::model::{Code, Finding, text};

pub type Switches = BTreeMap<String, bool>;

/// Whether the typed name is this one, in any case and with `_` for `-`.
pub fn spells(typed: &str, name: &str) -> bool {
    let fold = |name: &str| name.trim().to_ascii_lowercase().replace('_', "-");
    fold(typed) == fold(name)
}

/// Gives the switches the driver's names. `stands_for` gives those that a typed name means.
pub fn respell<'a>(
    declared: &Switches,
    stands_for: impl Fn(&str, bool) -> Vec<&'a str>,
    (noun, known): (&str, &[&str]),
    review: &mut Review<'_>,
) -> Switches {
    let mut meanings =
        Vec::from_iter(declared.iter().map(|(own, &on)| (own, on, stands_for(own, on))));
    // A switch's own name beats that of its group.
    meanings.sort_by_key(|(.., names)| names.len());
    let mut found: BTreeMap<&str, (bool, &String, usize)> = BTreeMap::new();
    for (typed, on, names) in meanings {
        if names.is_empty() {
            review.object(typed, unknown(typed, (noun, known), review));
        }
        for name in &names {
            let &mut (other_on, other, size) =
                found.entry(name).or_insert((on, typed, names.len()));
            if other_on != on && size == names.len() {
                let message = format!("`{other}` and `{typed}` are the same {noun}, and disagree");
                let finding =
                    Finding::blocker(Code::Conflict, message).hint("remove one of the two");
                review.object(typed, finding);
                break;
            }
        }
    }
    found.into_iter().map(|(name, (on, ..))| (name.to_owned(), on)).collect()
}

fn unknown(typed: &str, (noun, known): (&str, &[&str]), review: &Review<'_>) -> Finding {
    let hint = match text::nearest(typed, known.iter().copied()) {
        Some(nearest) => format!("did you mean `{nearest}`?"),
        None if known.is_empty() => "remove it; this driver has none".to_owned(),
        None => format!("it has {}", text::list(known)),
    };
    let message = format!("{} has no {noun} {:?}", review.subject.target, text::shorten(typed));
    Finding::blocker(Code::SettingUnsupported, message).hint(hint)
}
