//! The configs that are watched. One that stops being valid keeps its last good form.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::Notice;
use crate::config::Config;
use crate::model::{Code, Finding, Severity};
use crate::resources::persist;
use crate::sys::{Host, identity};

pub enum Origin {
    /// Merged into one config.
    Files(Vec<PathBuf>),
    /// Each owner's persisted copy, on its own.
    Persisted,
}

pub struct Configs {
    origin: Origin,
    good: BTreeMap<Vec<PathBuf>, Config>,
    /// How many could not be read the last time.
    pub invalid: usize,
}

impl Configs {
    /// One owner's damaged copy must not stop the others, so only named files can fail this.
    pub fn load(origin: Origin, tell: &mut dyn FnMut(Notice<'_>)) -> Result<Self, Vec<Finding>> {
        let good = match &origin {
            Origin::Files(paths) => BTreeMap::from([(paths.clone(), read(paths)?)]),
            Origin::Persisted => BTreeMap::new(),
        };
        let mut configs = Self { origin, good, invalid: 0 };
        configs.follow_applies(tell);
        Ok(configs)
    }

    pub fn iter(&self) -> impl Iterator<Item = &Config> {
        self.good.values()
    }

    /// An apply or a revert may have changed the persisted copies.
    pub fn follow_applies(&mut self, tell: &mut dyn FnMut(Notice<'_>)) {
        if matches!(self.origin, Origin::Persisted) {
            self.reload(tell);
        }
    }

    pub fn reload(&mut self, tell: &mut dyn FnMut(Notice<'_>)) {
        let sources = match &self.origin {
            // Stdin can be read only once.
            Origin::Files(paths) if paths.iter().any(|path| path == Path::new("-")) => return,
            Origin::Files(paths) => vec![paths.clone()],
            Origin::Persisted => {
                persist::copies(&Host::live()).into_iter().map(|copy| vec![copy]).collect()
            }
        };
        self.good.retain(|paths, _| sources.contains(paths));
        self.invalid = 0;
        for paths in sources {
            match read(&paths) {
                Ok(config) => _ = self.good.insert(paths, config),
                Err(mut errors) => {
                    self.invalid += 1;
                    let message = match self.good.contains_key(&paths) {
                        true => "the config is invalid; the last good one stays in force",
                        false => "the config is invalid, and is left out",
                    };
                    let hint = "fix it, then send SIGHUP (`systemctl reload rdmactl`)";
                    errors.retain(|finding| finding.severity != Severity::Warning);
                    errors.push(Finding::warning(Code::ReloadFailed, message).hint(hint));
                    tell(Notice::Found(&errors));
                }
            }
        }
    }
}

fn read(paths: &[PathBuf]) -> Result<Config, Vec<Finding>> {
    let config = Config::load(paths)?;
    config.for_host(&identity::observe(&Host::live()))?;
    Ok(config)
}
