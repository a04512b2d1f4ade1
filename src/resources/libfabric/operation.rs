//! Changing which libfabric the loader gives, and what it is set to.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{LINK_FOLDER, SONAME, default_resource};
use crate::model::{self, Claim, Failure, Lifetime, Owned, Owner, Verification};
use crate::resources::common::block::BlockOperation;
use crate::resources::common::file::FileOperation;
use crate::sys::libraries::{Library, fabric, loader};
use crate::sys::{Host, files};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Operation {
    Selection(SelectionOperation),
    Settings(BlockOperation),
}

/// Writes the loader's files and runs ldconfig. They are one operation, so that an undo also
/// ends with ldconfig.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SelectionOperation {
    pub(super) files: Vec<FileOperation>,
    pub(super) proof: Proof,
    /// Whose selection is then in force, if anyone's.
    pub(super) owner: Option<Owner>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Proof {
    /// A fresh process that asks for libfabric gets the copy at this path, and it works.
    Loads(PathBuf),
    /// The cache agrees with the files, or gives this path as it once did.
    Cache { formerly: Option<PathBuf> },
}

impl SelectionOperation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        for file in &self.files {
            if let Verification::Differs(how) = model::Operation::verify(file, host)? {
                return Ok(Verification::Differs(format!("it has yet to {file}, as {how}")));
            }
        }
        let as_before = matches!(&self.proof, Proof::Cache { formerly: Some(path) }
            if loader::cached(host, SONAME).as_ref() == Some(path));
        if !as_before && !loader::cache_is_current(host, SONAME) {
            return Ok(Verification::Differs(
                "the loader's cache does not follow its files".to_owned(),
            ));
        }
        let Proof::Loads(wanted) = &self.proof else { return Ok(Verification::Reached) };
        let loaded =
            Library::find(host, Path::new(SONAME)).and_then(|library| fabric::identify(&library));
        Ok(match loaded.answer() {
            Ok(identity) => Verification::reached_if(
                host.canonical(&identity.loaded_from) == host.canonical(wanted),
                || {
                    format!(
                        "programs get {} at {}",
                        identity.version,
                        identity.loaded_from.display()
                    )
                },
            ),
            Err(trouble) => Verification::Differs(format!("{SONAME} {trouble}")),
        })
    }
}

impl Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Settings(block) => block.fmt(formatter),
            Self::Selection(selection) => match (&selection.proof, &selection.owner) {
                (Proof::Loads(path), _) => {
                    write!(formatter, "make {} the default libfabric", path.display())
                }
                (_, Some(_)) => formatter.write_str("put back the earlier selection of libfabric"),
                (_, None) => formatter.write_str("end the selection of libfabric"),
            },
        }
    }
}

impl model::Operation<Host> for Operation {
    fn verify(&self, host: &Host) -> Result<Verification, Failure> {
        match self {
            Self::Selection(selection) => selection.verify(host),
            Self::Settings(block) => block.verify(host),
        }
    }

    fn run(&self, host: &Host) -> Result<(), Failure> {
        match self {
            Self::Selection(selection) => {
                selection.files.iter().try_for_each(|file| file.run(host))?;
                let link = Path::new(LINK_FOLDER).join(SONAME);
                if host.link_target(&link).is_none() && !host.exists(&link) {
                    files::remove(host, &link, &[LINK_FOLDER.into()])?;
                }
                loader::refresh_cache(host)
            }
            Self::Settings(block) => block.run(host),
        }
    }

    /// Nothing here happens later by itself.
    fn settle_time(&self) -> Duration {
        Duration::ZERO
    }

    fn lifetime(&self) -> Lifetime {
        Lifetime::Permanent
    }

    fn claim(&self, host: &Host) -> Option<Claim> {
        let resource = default_resource();
        match self {
            Self::Settings(block) => block.claim(host),
            Self::Selection(selection) => Some(match selection.owner.clone() {
                Some(owner) => Claim::Take(Owned {
                    owner,
                    resource,
                    identity: String::new(),
                    outlives_boot: true,
                }),
                None => Claim::Release(resource),
            }),
        }
    }
}
