//! The records of what each owner's config created.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::{Claim, Failure, Owned, ResourceId, While};

const FORMAT: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    #[serde(default)]
    boot_id: String,
    #[serde(default)]
    records: Vec<Owned>,
}

pub struct Ownership {
    path: PathBuf,
    boot_id: String,
    records: BTreeMap<ResourceId, Owned>,
    changed: bool,
}

impl Ownership {
    pub fn load(path: &Path, boot_id: &str) -> Result<Self, Failure> {
        let records = match fs::read(path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            Err(error) => Err(error.into()),
            Ok(bytes) => Self::parse(&bytes, boot_id),
        };
        let records = records.cannot(format_args!("read {}", path.display())).map_err(|failure| {
            let hint = "move the file away; rdmactl then forgets what it created, and prunes none of it";
            Failure { hint: failure.hint.clone().or(Some(hint.to_owned())), ..failure }
        })?;
        let records = records.into_iter().map(|record| (record.resource.clone(), record)).collect();
        Ok(Self { path: path.to_owned(), boot_id: boot_id.to_owned(), records, changed: false })
    }

    /// Leaves out the records that ended with an earlier boot.
    pub fn parse(bytes: &[u8], boot_id: &str) -> Result<Vec<Owned>, Failure> {
        super::check_format(super::format_of(bytes)?, FORMAT)?;
        let mut stored: Stored = serde_json::from_slice(bytes)?;
        stored.records.retain(|record| record.outlives_boot || stored.boot_id == boot_id);
        Ok(stored.records)
    }

    pub fn into_records(self) -> Vec<Owned> {
        self.records.into_values().collect()
    }

    pub fn record(&mut self, claim: Claim) {
        self.changed |= match claim {
            Claim::Take(record) => {
                self.records.insert(record.resource.clone(), record.clone()) != Some(record)
            }
            Claim::Release(resource) => self.records.remove(&resource).is_some(),
            Claim::Move { from, to } => {
                let moved = self.records.remove(&from);
                moved
                    .map(|record| self.records.insert(to.clone(), Owned { resource: to, ..record }))
                    .is_some()
            }
        };
    }

    pub fn save(&mut self) -> Result<(), Failure> {
        if !self.changed {
            return Ok(());
        }
        let stored = Stored {
            format: FORMAT,
            boot_id: self.boot_id.clone(),
            records: self.records.values().cloned().collect(),
        };
        let draft = self.path.with_extension("new");
        let write = || -> Result<(), Failure> {
            let mut file = File::create(&draft)?;
            // `plan` reads it without root.
            file.set_permissions(Permissions::from_mode(0o644))?;
            file.write_all(&serde_json::to_vec(&stored)?)?;
            file.sync_data()?;
            Ok(fs::rename(&draft, &self.path)?)
        };
        write()
            .inspect_err(|_| _ = fs::remove_file(&draft))
            .cannot(format_args!("write {}", self.path.display()))?;
        self.changed = false;
        Ok(())
    }
}
