//! The `libfabric` section: which copy programs get, what it can do, and its settings.

mod discover;
mod observe;
mod observed;
mod operation;
mod plan;
mod promotion;
mod providers;
mod select;
mod spec;
mod values;
pub mod version;

pub use observe::observe;
pub use observed::{Installation, Observed};
pub use operation::Operation;
pub use plan::plan;
pub use spec::{Spec, validate};

use super::common::block::Blocks;
use super::common::block::text::Dialect;
use crate::model::{Kind, Owner, ResourceId};

/// It is the same in 2.x.
const SONAME: &str = "libfabric.so.1";
/// Drop-ins are read in byte order, where `00-` comes before a vendor's `000_`.
const DROP_IN: &str = "/etc/ld.so.conf.d/00-rdmactl-libfabric.conf";
/// Holds only a link to the selected copy. It is under /etc, as /usr may be read-only.
const LINK_FOLDER: &str = "/etc/rdmactl-libfabric";
const BLOCKS: Blocks = Blocks { kind: Kind::Libfabric, dialect: Dialect::FirstWins };

/// The copy that programs get.
fn default_resource() -> ResourceId {
    Kind::Libfabric.id("default")
}

/// The section that describes this host, if there is anything to say.
pub fn export(observed: &Observed, owner: &Owner) -> Option<serde_json::Value> {
    let default = observed.default.get()?;
    let version = default.version()?;
    let spec = Spec { version: Some(version.parse().ok()?), ..Spec::default() };
    let mut section = serde_json::Map::new();
    section.insert("version".to_owned(), version.into());
    if select::is_in_force(observed, &spec) {
        section.insert("select".to_owned(), true.into());
    }
    let file = default.settings_file.as_ref().and_then(|path| observed.files.get(path));
    section.extend(
        file.and_then(|file| BLOCKS.export(file, owner))
            .map(|block| ("settings".to_owned(), block)),
    );
    Some(section.into())
}
