//! From YAML files to a checked `Spec`, and from a key path back to a file and a line.
//!
//! Each document is parsed to a tree, and decoded once on its own, which checks it and rewrites it
//! in canonical spelling. Canonical trees can then be merged without knowing the schema.

mod decode;
mod index;
mod input;
mod limits;
mod merge;
mod node;
mod parse;
mod shorthand;
mod write;

use std::path::PathBuf;

use index::Indexed;
pub use input::SourceFile;
pub use write::to_yaml;

use crate::catalog::{Condition, Example, Spec};
use crate::model::{Code, Finding, HostIdentity, Severity};

pub const DEFAULT_PATH: &str = "/etc/rdmactl/";

/// All documents, each valid on its own, before a host has chosen among them.
pub struct Config {
    files: Vec<SourceFile>,
    documents: Vec<Document>,
    /// Warnings about how the files are written.
    syntax_warnings: Vec<Finding>,
    /// Those, and the warnings of the documents without `when`.
    warnings: Vec<Finding>,
}

struct Document {
    tree: Indexed,
    spec: Spec,
}

impl Document {
    /// Several documents are decoded again once merged, and two large specs may not fit in memory.
    fn keep_only_condition(&mut self) {
        self.spec = Spec { when: self.spec.when.take(), ..Spec::default() };
    }
}

/// The documents that count on one host, merged.
pub struct Merged<'a> {
    config: &'a Config,
    document: Chosen<'a>,
    warnings: Vec<Finding>,
}

/// A lone document is used as it is, which saves copying a large one.
enum Chosen<'a> {
    Lone(&'a Document),
    Several(Box<Document>),
}

impl Config {
    /// Reads files, folders and `-`. Gives all errors that hold on any host.
    pub fn load(paths: &[PathBuf]) -> Result<Self, Vec<Finding>> {
        let (files, errors) = input::read(paths);
        Self::parse_with(files, errors)
    }

    pub fn parse(files: Vec<SourceFile>) -> Result<Self, Vec<Finding>> {
        Self::parse_with(files, Vec::new())
    }

    fn parse_with(files: Vec<SourceFile>, mut errors: Vec<Finding>) -> Result<Self, Vec<Finding>> {
        let mut documents = Vec::new();
        let mut whole = errors.is_empty();
        for (index, file) in files.iter().enumerate() {
            let mut problems = Vec::new();
            let trees = parse::documents(file, index, &mut problems);
            whole &= trees.is_some();
            for mut tree in trees.into_iter().flatten() {
                shorthand::expand(&mut tree, &mut problems);
                let spec = decode::document(&mut tree, file.text.len(), &mut problems);
                whole &= spec.is_some();
                documents.extend(spec.map(|spec| Document { tree: Indexed::new(tree), spec }));
                if let [.., former, last] = documents.as_mut_slice() {
                    [former, last].into_iter().for_each(Document::keep_only_condition);
                }
            }
            problems.sort_by_key(node::Problem::severity);
            let found =
                problems.into_iter().take(limits::ERRORS).map(|problem| problem.finding(&files));
            errors.extend(found);
        }
        let syntax_warnings =
            errors.extract_if(.., |finding| finding.severity == Severity::Warning).collect();
        let mut config = Self { files, documents, syntax_warnings, warnings: Vec::new() };
        if errors.is_empty()
            && config.documents.iter().all(|document| {
                document.tree.root.entries().iter().all(|entry| entry.node.is_unset())
            })
        {
            let names = crate::model::text::list(config.files.iter().map(|file| &file.name));
            let finding = Finding::error(
                Code::EmptyConfig,
                format!("the config is empty (files read: {names})"),
            );
            errors.push(
                finding.hint(
                    "declare something, such as `devices: {rxe0: {type: rxe, netdev: eth0}}`",
                ),
            );
        }
        // With a part missing, what crosses entries would only raise false alarms.
        if whole && config.join_unconditional(&mut errors) {
            config.check_every_merge(&mut errors);
        }
        if errors.is_empty() {
            return Ok(config);
        }
        errors.sort_by_cached_key(|error| {
            let source = error.source.as_ref()?;
            Some((
                config.files.iter().position(|file| file.name == source.file),
                source.line,
                source.column,
            ))
        });
        Err(errors)
    }

    /// Without a `when`, every host gets the same merge, so only that is kept. Says whether it
    /// decodes.
    fn join_unconditional(&mut self, errors: &mut Vec<Finding>) -> bool {
        if self.documents.len() < 2 || self.documents.iter().any(|own| own.spec.when.is_some()) {
            return true;
        }
        let tree = merge::all(std::mem::take(&mut self.documents).iter().map(|own| &own.tree.root));
        match self.decode_merged(tree) {
            Ok(document) => self.documents.push(document),
            Err(found) => add_new(errors, found),
        }
        !self.documents.is_empty()
    }

    fn decode_merged(&self, mut tree: node::Node) -> Result<Document, Vec<Finding>> {
        let mut problems = Vec::new();
        match decode::document(&mut tree, 0, &mut problems) {
            Some(spec) if problems.is_empty() => Ok(Document { tree: Indexed::new(tree), spec }),
            _ => Err(problems.into_iter().map(|problem| problem.finding(&self.files)).collect()),
        }
    }

    /// Tries each `when` pattern as a host's name, which brings in the broader patterns too.
    fn check_every_merge(&mut self, errors: &mut Vec<Finding>) {
        let conditions = self.documents.iter().filter_map(|document| document.spec.when.as_ref());
        let mut examples: Vec<_> =
            conditions.flat_map(Condition::examples).take(limits::TRIAL_MERGES).collect();
        examples.push(Example::default());
        examples.sort();
        examples.dedup();
        for example in examples {
            let is_any_host = example == Example::default();
            match self
                .merge(|when| !is_any_host && when.holds_in(&example))
                .map(|merged| merged.warnings)
            {
                Ok(warnings) if is_any_host => self.warnings = warnings,
                Ok(_) => {}
                Err(found) => add_new(errors, found),
            }
        }
    }

    pub fn files(&self) -> &[SourceFile] {
        &self.files
    }

    pub fn for_host(
        &self,
        HostIdentity { hostname, product, .. }: &HostIdentity,
    ) -> Result<Merged<'_>, Vec<Finding>> {
        let conditions =
            || self.documents.iter().filter_map(|document| document.spec.when.as_ref());
        match self.documents.as_slice() {
            // Loading has checked it already.
            [lone] if lone.spec.when.is_none() => Ok(Merged {
                config: self,
                document: Chosen::Lone(lone),
                warnings: self.warnings.clone(),
            }),
            _ if hostname.is_empty() && conditions().any(Condition::asks_hostname) => {
                let finding = Finding::unobserved(
                    "the host's name, which `when` asks for,",
                    "the tree does not hold it",
                );
                Err(vec![finding.hint("capture proc/sys/kernel/hostname or etc/hostname too")])
            }
            _ if product.is_none() && conditions().any(|when| when.asks_product_of(hostname)) => {
                let finding = Finding::unobserved(
                    "the product name, which `when` asks for,",
                    "the tree or the snapshot does not hold it",
                );
                Err(vec![
                    finding
                        .hint("capture sys/class/dmi/id/product_name too, or take a new snapshot"),
                ])
            }
            documents => {
                let product = product.as_deref().unwrap_or_default();
                let mut merged = self.merge(|when| when.holds_for(hostname, product))?;
                if documents.iter().all(|own| {
                    own.spec.when.as_ref().is_some_and(|when| !when.holds_for(hostname, product))
                }) {
                    merged.warnings.push(self.none_applies(hostname, product));
                }
                Ok(merged)
            }
        }
    }

    fn none_applies(&self, hostname: &str, product: &str) -> Finding {
        let message = format!(
            "no document applies to the host {hostname:?} of the product {product:?}, so nothing is declared"
        );
        let when = self
            .documents
            .first()
            .and_then(|own| own.tree.span_of(&crate::model::KeyPath::new("when")));
        let source = when.and_then(|span| span.source(&self.files));
        Finding {
            source,
            ..Finding::warning(Code::NoDocumentApplies, message)
                .hint("check each `when`; `--prune` deletes all that the owner default created")
        }
    }

    fn merge(&self, holds: impl Fn(&Condition) -> bool) -> Result<Merged<'_>, Vec<Finding>> {
        let chosen: Vec<_> = self
            .documents
            .iter()
            .filter(|document| document.spec.when.as_ref().is_none_or(&holds))
            .collect();
        let document = match chosen.as_slice() {
            [lone] if self.documents.len() == 1 => Chosen::Lone(lone),
            several => {
                let tree = merge::all(several.iter().map(|document| &document.tree.root));
                Chosen::Several(Box::new(self.decode_merged(tree)?))
            }
        };
        let merged = Merged { config: self, document, warnings: Vec::new() };
        let mut errors = merged.spec().validate();
        errors.extend(crate::resolve::validate(merged.spec()));
        let tree = &merged.document().tree;
        // An entry with a refused value is reported already, and seems to lack that value.
        errors.retain(|error| {
            !error.keys.first().is_some_and(|key| tree.is_damaged_at(&key.entry()))
        });
        errors.sort_by_key(|finding| finding.severity);
        errors.truncate(limits::ERRORS);
        merged.locate(&mut errors);
        let (errors, warnings): (Vec<_>, _) =
            errors.into_iter().partition(|finding| finding.severity == Severity::Error);
        if errors.is_empty() {
            Ok(Merged { warnings: [self.syntax_warnings.clone(), warnings].concat(), ..merged })
        } else {
            Err(errors)
        }
    }
}

fn add_new(errors: &mut Vec<Finding>, mut found: Vec<Finding>) {
    found.retain(|error| !errors.contains(error));
    found.truncate(limits::ERRORS.saturating_sub(errors.len()));
    errors.extend(found);
}

impl Merged<'_> {
    fn document(&self) -> &Document {
        match &self.document {
            Chosen::Lone(document) => document,
            Chosen::Several(document) => document,
        }
    }

    pub fn spec(&self) -> &Spec {
        &self.document().spec
    }

    pub fn warnings(&self) -> &[Finding] {
        &self.warnings
    }

    /// The merged config in canonical spelling, without `when`, anchors or `x-` keys.
    pub fn to_value(&self) -> serde_json::Value {
        let mut value = self.document().tree.root.to_json();
        if let Some(sections) = value.as_object_mut() {
            sections.shift_remove("when");
            if sections.is_empty() {
                sections.insert("version".to_owned(), 1.into());
            }
        }
        value
    }

    /// Fills in each finding's file and line.
    pub fn locate(&self, findings: &mut [Finding]) {
        for finding in findings {
            let spans = finding.keys.iter().filter_map(|key| self.document().tree.span_of(key));
            let mut sources = spans.filter_map(|span| span.source(&self.config.files));
            if let Some(source) = sources.next() {
                finding.related = sources.filter(|other| *other != source).collect();
                finding.source = Some(source);
            }
        }
    }

    /// Where a key was written.
    pub fn source_of(&self, key: &crate::model::KeyPath) -> Option<crate::model::Source> {
        self.document().tree.span_of(key)?.source(&self.config.files)
    }
}
