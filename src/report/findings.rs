//! Findings as a compiler shows its errors: where, what, why, and what to do.

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use crate::model::text::{is_unprintable, printable};
use crate::model::{Finding, Severity, Source};

pub fn render(findings: &[Finding]) -> String {
    const SHOWN: usize = 1000;
    let shown = findings.iter().take(SHOWN).map(|finding| one(finding) + "\n\n");
    let hidden = findings.len().saturating_sub(SHOWN);
    let rest =
        (hidden > 0).then(|| format!("… and {hidden} more; `--format json` lists them.\n\n"));
    shown.chain(rest).collect()
}

fn one(finding: &Finding) -> String {
    let level = match finding.severity {
        Severity::Error | Severity::Blocker => Level::ERROR,
        severity @ (Severity::Unmet | Severity::Unknown) => Level::ERROR.with_name(severity.name()),
        severity => Level::WARNING.with_name(severity.name()),
    };
    let mut group = Group::with_title(
        level.primary_title(printable(&finding.message)).id(finding.code.as_str()),
    );
    for (index, source) in finding.source.iter().chain(&finding.related).enumerate() {
        group = group.element(snippet(
            source,
            if index == 0 { AnnotationKind::Primary } else { AnnotationKind::Context },
        ));
    }
    let render = |group| Renderer::styled().render(&[group]);
    match finding.hint.as_deref().map(printable) {
        None => render(group),
        Some(hint) if finding.source.is_some() => render(group.element(Level::HELP.message(hint))),
        // As a part of the group, it would get the gutter of a snippet.
        Some(hint) => {
            [group, Group::with_title(Level::HELP.secondary_title(hint))].map(render).join("\n")
        }
    }
}

fn snippet(
    source: &Source,
    kind: AnnotationKind,
) -> Snippet<'_, annotate_snippets::Annotation<'_>> {
    let (line, span) = &source.excerpt;
    // As many bytes as they replace, so that the span still fits.
    let harmless = |character: char| match character {
        _ if is_unprintable(character) && character != '\t' => "?".repeat(character.len_utf8()),
        _ => character.to_string(),
    };
    let line: String = line.chars().map(harmless).collect();
    // An error at the end of a line needs a place to point at.
    Snippet::source(if span.start >= line.len() { line + " " } else { line })
        .line_start(source.line)
        .path(printable(&source.file))
        .annotation(kind.span(span.clone()))
}
