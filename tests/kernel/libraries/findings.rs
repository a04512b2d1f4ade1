//! Assertions on the findings of a run. The host tests share this file.

use serde_json::Value;

use super::Run;

pub trait Findings {
    /// A finding has this severity and code, and its message or hint holds each text.
    fn finds(&self, severity: &str, code: &str, texts: &[&str]) -> &Self;

    fn has_findings(&self, count: usize) -> &Self;
}

impl Findings for Run {
    #[track_caller]
    fn finds(&self, severity: &str, code: &str, texts: &[&str]) -> &Self {
        let fits = |finding: &Value| {
            let words = format!("{} {}", finding["message"], finding["hint"]);
            finding["severity"] == severity && texts.iter().all(|text| words.contains(text))
        };
        assert!(
            self.findings(code).iter().any(fits),
            "wanted {severity} {code} {texts:?} from {self}"
        );
        self
    }

    #[track_caller]
    fn has_findings(&self, count: usize) -> &Self {
        let found = self.json()["findings"].as_array().map(Vec::len);
        assert_eq!(found, Some(count), "{self}");
        self
    }
}
