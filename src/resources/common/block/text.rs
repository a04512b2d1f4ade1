//! Finding and replacing a marked block in a file's text. Pure.

use std::collections::BTreeMap;

const BEGIN: &str = "# BEGIN rdmactl ";
const END: &str = "# END rdmactl ";

/// How the program that reads the file reads it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dialect {
    /// The first line for a name wins, and white space counts.
    FirstWins,
    /// The last line wins, and `[sections]` can be conditional.
    Ini,
}

/// A line that sets something.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Assignment<'a> {
    pub name: &'a str,
    pub value: &'a str,
    /// From 1.
    pub line: usize,
    /// Whose block it is in.
    pub owner: Option<&'a str>,
    pub section: Option<&'a str>,
}

struct Line<'a> {
    /// With its line ending.
    text: &'a str,
    owner: Option<&'a str>,
    section: Option<&'a str>,
}

pub struct Document<'a> {
    dialect: Dialect,
    byte_order_mark: &'a str,
    lines: Vec<Line<'a>>,
}

impl<'a> Document<'a> {
    /// Refuses markers that do not pair up, as it is then unclear which lines are ours.
    pub fn parse(content: &'a str, dialect: Dialect) -> Result<Self, String> {
        let body = content.strip_prefix('\u{feff}').unwrap_or(content);
        let byte_order_mark = content.strip_suffix(body).unwrap_or_default();
        let (mut lines, mut owner, mut section) = (Vec::new(), None, None);
        for (index, text) in body.split_inclusive('\n').enumerate() {
            let trimmed = text.trim();
            let (begins, ends) = (trimmed.strip_prefix(BEGIN), trimmed.strip_prefix(END));
            if (begins.is_some() && owner.is_some()) || (ends.is_some() && ends != owner) {
                return Err(format!("the marker on line {} has no partner", index + 1));
            }
            owner = owner.or(begins);
            if dialect == Dialect::Ini && trimmed.starts_with('[') {
                section = Some(trimmed);
            }
            lines.push(Line { text, owner, section });
            if ends.is_some() {
                owner = None;
            }
        }
        match owner {
            Some(owner) => Err(format!("the line \"{END}{owner}\" is missing")),
            None => Ok(Self { dialect, byte_order_mark, lines }),
        }
    }

    pub fn assignments(&self) -> impl Iterator<Item = Assignment<'a>> {
        self.lines.iter().enumerate().filter_map(|(index, line)| {
            let (name, value) = match self.dialect {
                Dialect::FirstWins => line.text.trim_end_matches('\n').split_once('=')?,
                Dialect::Ini => {
                    let (name, value) = line.text.split(" ;").next()?.split_once(['=', ':'])?;
                    (name.trim(), value.trim())
                }
            };
            let (owner, section) = (line.owner, line.section);
            (!name.starts_with(['#', ';', '['])).then_some(Assignment {
                name,
                value,
                line: index + 1,
                owner,
                section,
            })
        })
    }

    pub fn has_block(&self, owner: &str) -> bool {
        self.lines.iter().any(|line| line.owner == Some(owner))
    }

    pub fn block(&self, owner: &str) -> BTreeMap<&'a str, &'a str> {
        let ours = self.assignments().filter(|assignment| assignment.owner == Some(owner));
        ours.map(|assignment| (assignment.name, assignment.value)).collect()
    }

    /// The text with the owner's block holding just these settings; without any, it has no block.
    pub fn with_block(&self, owner: &str, settings: &BTreeMap<&str, &str>) -> String {
        let others = |lines: &[Line<'a>]| -> String {
            lines.iter().filter(|line| line.owner != Some(owner)).map(|line| line.text).collect()
        };
        let place = self.place(owner, settings);
        let (before, after) = self.lines.split_at_checked(place).unwrap_or((&self.lines, &[]));
        let mut content = others(before);
        if !settings.is_empty() {
            if !content.is_empty() && !content.ends_with('\n') {
                content.push('\n');
            }
            let lines: String =
                settings.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
            content.push_str(&format!("{BEGIN}{owner}\n{lines}{END}{owner}\n"));
        }
        [self.byte_order_mark, &content, &others(after)].concat()
    }

    /// The index of the line that the block goes before. It moves only if it would lose in place.
    fn place(&self, owner: &str, settings: &BTreeMap<&str, &str>) -> usize {
        let current = self.lines.iter().position(|line| line.owner == Some(owner));
        let mut conflicts = self.assignments().filter(|other| {
            other.owner.is_none() && other.section.is_none() && settings.contains_key(other.name)
        });
        match self.dialect {
            Dialect::FirstWins => {
                current.filter(|&start| conflicts.all(|other| other.line > start)).unwrap_or(0)
            }
            Dialect::Ini => {
                let opens_section =
                    |line: &Line<'_>| line.section.is_some() && line.owner.is_none();
                let end = self.lines.iter().position(opens_section).unwrap_or(self.lines.len());
                current
                    .filter(|&start| start < end && conflicts.all(|other| other.line <= start))
                    .unwrap_or(end)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const BLOCK: &str = "# BEGIN rdmactl me\nA=1\n# END rdmactl me\n";

    fn edit(content: &str, dialect: Dialect) -> String {
        Document::parse(content, dialect).unwrap().with_block("me", &[("A", "1")].into())
    }

    #[test]
    fn goes_after_plain_lines_and_before_the_first_section() {
        assert_eq!(edit("A=0\n[AMD]\nB=2\n", Dialect::Ini), format!("A=0\n{BLOCK}[AMD]\nB=2\n"));
        assert_eq!(edit(&format!("[AMD]\n{BLOCK}"), Dialect::Ini), format!("{BLOCK}[AMD]\n"));
        assert_eq!(edit("\u{feff}[AMD]\r\n", Dialect::Ini), format!("\u{feff}{BLOCK}[AMD]\r\n"));
        assert_eq!(edit("B=2", Dialect::Ini), format!("B=2\n{BLOCK}"));
    }

    #[test]
    fn moves_only_when_another_line_would_win() {
        let harmless = format!("B=2\n{BLOCK}C=3\n");
        assert_eq!(edit(&harmless, Dialect::Ini), harmless);
        assert_eq!(edit(&harmless, Dialect::FirstWins), harmless);
        assert_eq!(edit(&format!("{BLOCK}A = 2\n"), Dialect::Ini), format!("A = 2\n{BLOCK}"));
        assert_eq!(edit(&format!("A=2\n{BLOCK}"), Dialect::FirstWins), format!("{BLOCK}A=2\n"));
    }

    #[test]
    fn refuses_markers_that_do_not_pair_up() {
        let nested = format!("# BEGIN rdmactl you\n{BLOCK}");
        for content in ["# BEGIN rdmactl me\nTHEIRS=1\n", "# END rdmactl me\n", &nested] {
            assert!(Document::parse(content, Dialect::Ini).is_err(), "{content}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn an_edit_is_stable_and_keeps_every_other_line(
            content in "((A=2|B=3|\\[x\\]|# a||# BEGIN rdmactl u\nC=4\n# END rdmactl u)\n){0,8}",
            dialect in prop_oneof![Just(Dialect::Ini), Just(Dialect::FirstWins)],
        ) {
            let edited = edit(&content, dialect);
            prop_assert_eq!(&edit(&edited, dialect), &edited);
            let document = Document::parse(&edited, dialect).unwrap();
            prop_assert_eq!(document.with_block("me", &BTreeMap::new()), content);
        }
    }
}
