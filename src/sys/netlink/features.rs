//! An interface's offload features, by the names that `ethtool -k` shows.

use super::ethtool;
use crate::model::{Failure, InterfaceName, Seen};
use crate::sys::Host;

const ETHTOOL_MSG_FEATURES_GET: u8 = 11;
const ETHTOOL_MSG_FEATURES_SET: u8 = 12;
const ETHTOOL_A_FEATURES_HW: u16 = 2;
const ETHTOOL_A_FEATURES_WANTED: u16 = 3;
const ETHTOOL_A_FEATURES_ACTIVE: u16 = 4;
const ETHTOOL_A_FEATURES_NOCHANGE: u16 = 5;

pub struct Feature {
    pub name: String,
    pub is_changeable: bool,
    /// The kernel turns it on whenever nothing stands in the way.
    pub is_wanted: bool,
    pub is_active: bool,
}

/// In the kernel's order, in which a feature mostly follows those that it needs.
pub fn list(host: &Host, interface: &InterfaceName) -> Seen<Vec<Feature>> {
    ethtool::get(host, interface, ETHTOOL_MSG_FEATURES_GET, |reply| {
        let [wanted, active, fixed] =
            [ETHTOOL_A_FEATURES_WANTED, ETHTOOL_A_FEATURES_ACTIVE, ETHTOOL_A_FEATURES_NOCHANGE]
                .map(|kind| ethtool::bits(reply.nest(kind)));
        let feature = |(name, is_offered): (String, bool)| {
            let is_in =
                |set: &[(String, bool)]| set.iter().any(|(own, is_set)| *own == name && *is_set);
            let (is_wanted, is_active) = (is_in(&wanted), is_in(&active));
            Feature { is_changeable: is_offered && !is_in(&fixed), is_wanted, is_active, name }
        };
        ethtool::bits(reply.nest(ETHTOOL_A_FEATURES_HW)).into_iter().map(feature).collect()
    })
}

/// It succeeds even if the feature does not follow.
pub fn want(
    host: &Host,
    interface: &InterfaceName,
    name: &String,
    on: bool,
) -> Result<(), Failure> {
    ethtool::set(host, interface, ETHTOOL_MSG_FEATURES_SET, |message| {
        ethtool::with_bits(message, ETHTOOL_A_FEATURES_WANTED, [(name, &on)])
    })
}
