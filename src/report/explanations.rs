//! What the codes of findings mean.

use regex_lite::{Captures, Regex};
use strum::VariantArray;

use crate::model::Code;

const INTRODUCTION: &str = "\
# Finding codes

Every finding has a stable `code`. Readers must allow new ones. `rdmactl explain CODE` prints one entry of this page, and
`rdmactl explain` all of it.

| Severity | Meaning | `apply` | `check` |
|---|---|---|---|
| error | The config is invalid on any host. | exits 65 | exits 65 |
| blocker | `apply` would fail, or has failed. Text output labels it `error` too. | refuses, or rolls back | exits 2 |
| unknown | Declared state cannot be observed. | refuses, unless it is `health-unknown` | exits 1, unless there is drift |
| unmet | An expectation does not hold. | converges, and exits 2 | exits 2 |
| deferred | It can be planned only after other actions have run. | plans it then | exits 2 |
| pending | A setting is written, and is not yet live. | exits 0 | exits 2 |
| warning | Worth knowing. | exits 0 | exits 0 |
";

pub fn one(code: Code) -> String {
    let own = code.explanation();
    let as_text = |link: &Captures<'_>| format!("{} (see {} in the manual)", &link[1], &link[2]);
    let text = Regex::new(r"\[([^\]]+)\]\(([^)#]+)[^)]*\)")
        .map_or(own.text.into(), |link| link.replace_all(own.text, as_text));
    format!("{code} ({})\n\n{text}\n", own.severities)
}

/// docs/findings.md.
pub fn page() -> String {
    let mut page = INTRODUCTION.to_owned();
    for codes in
        Code::VARIANTS.chunk_by(|one, next| one.explanation().topic == next.explanation().topic)
    {
        let topic = codes.first().map_or("", |own| own.explanation().topic);
        page += &format!("\n## {topic}\n\n| Code | Severity | Meaning and fix |\n|---|---|---|\n");
        for (code, own) in codes.iter().map(|own| (own, own.explanation())) {
            page += &format!("| `{code}` | {} | {} |\n", own.severities, own.text);
        }
    }
    page
}
