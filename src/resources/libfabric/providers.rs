//! Checking that providers are usable, and saying why one is not.

use super::observed::Installation;
use super::spec::key;
use super::{BLOCKS, Observed, Spec, default_resource};
use crate::model::{Code, Context, Draft, Finding, Kind, LinkLayer, PortState, Topology, text};
use crate::sys::libraries::fabric::Providers;

/// A change to one of these can make a provider start, or find a device.
pub const BRING_PROVIDERS: [Kind; 3] = [Kind::Module, Kind::Interface, Kind::Device];

pub fn check<Op>(
    spec: &Spec,
    copy: &Installation,
    observed: &Observed,
    context: &Context<'_>,
    draft: &mut Draft<Op>,
) {
    let library_changes = draft.planned.changes_any(&[Kind::Libfabric]);
    let host_changes = draft.planned.changes_any(&BRING_PROVIDERS);
    for (index, name) in spec.providers().iter().enumerate() {
        if is_layer_of("verbs", name) {
            for device in context.final_devices {
                draft.relies(default_resource(), Kind::Device.id(device));
            }
        }
        let deferred = || {
            let message = format!("the provider {name} is checked once the other changes are made");
            Finding::deferred(Code::LibfabricProviderDeferred, message)
        };
        let finding = match copy.providers.or_finding(format_args!("libfabric {copy}")) {
            _ if library_changes => deferred(),
            Err(finding) => {
                return draft.add_finding(finding.on(default_resource()).at(key("providers")));
            }
            Ok(providers) if is_usable(name, providers, context.topology) => continue,
            Ok(_) if host_changes => deferred(),
            Ok(providers) => unusable(name, copy, providers, observed, context.topology),
        };
        draft.add_finding(finding.on(default_resource()).at(key("providers").join(index)));
    }
}

fn is_usable(name: &str, providers: &Providers, topology: &Topology) -> bool {
    let mut ports = topology.devices.values().flat_map(|device| device.ports.values());
    let has_infiniband = ports.any(|port| port.link_layer.get() == Some(&LinkLayer::Infiniband));
    // Without an address, verbs still offers endpoints named by GID. On Ethernet, programs
    // connect by IP address, so for them it returns nothing.
    let needs_ip = is_layer_of("verbs", name) && !is_layer_of("rxd", name) && !has_infiniband;
    let mut offers = providers.usable.keys().filter(|offer| is_layer_of(name, offer));
    offers.any(|offer| !needs_ip || providers.addressed_by_ip.contains(offer))
}

/// `verbs`, `rxm` and `verbs;ofi_rxm` are all met by `verbs;ofi_rxm`.
fn is_layer_of(wanted: &str, offer: &str) -> bool {
    let plain = |layer: &str| layer.to_ascii_lowercase().trim_start_matches("ofi_").to_owned();
    wanted.split(';').all(|wanted| offer.split(';').any(|layer| plain(layer) == plain(wanted)))
}

pub fn missing_layer<'a>(name: &'a str, providers: &Providers) -> Option<&'a str> {
    name.split(';')
        .find(|layer| !providers.registered.iter().any(|known| is_layer_of(layer, known)))
}

fn unusable(
    name: &str,
    copy: &Installation,
    providers: &Providers,
    observed: &Observed,
    topology: &Topology,
) -> Finding {
    let usable = providers.usable.keys().filter(|offer| is_usable(offer, providers, topology));
    let message = format!(
        "the provider {name} is not usable in libfabric {copy}; usable: {}",
        text::list(usable)
    );
    let missing = missing_layer(name, providers);
    let filter = if missing.is_none() { excluding_line(name, copy, observed) } else { None };
    let hint = if let Some(line) = filter {
        format!("{line} leaves it out")
    } else if let Some(cause) = is_layer_of("verbs", name).then(|| why_no_verbs(topology)).flatten()
    {
        cause
    } else if let Some(layer) = missing {
        let registered = providers.registered.iter().map(String::as_str);
        let guess =
            text::nearest(layer, registered).map(|guess| format!("; did you mean {guess}?"));
        format!(
            "this copy was built without {layer}, or its driver is not loaded{}",
            guess.unwrap_or_default()
        )
    } else if let Some(error) = &providers.error {
        format!("fi_getinfo failed: {error}")
    } else {
        format!("it finds no device; `FI_LOG_LEVEL=info fi_info -p '{name}'` says why")
    };
    Finding::unmet(Code::LibfabricProviderUnusable, message).hint(hint)
}

fn excluding_line(name: &str, copy: &Installation, observed: &Observed) -> Option<String> {
    let (path, shared) = observed.files.get_key_value(copy.settings_file.as_ref()?)?;
    let filter = BLOCKS.document(shared)?.assignments().find(|line| line.name == "FI_PROVIDER")?;
    let (excludes, list) =
        filter.value.strip_prefix('^').map_or((false, filter.value), |list| (true, list));
    let is_named = list.split([',', ';']).any(|item| is_layer_of(item, name));
    (is_named == excludes)
        .then(|| format!("FI_PROVIDER={} in {}:{}", filter.value, path.display(), filter.line))
}

fn why_no_verbs(topology: &Topology) -> Option<String> {
    let devices = &topology.devices;
    if devices.is_empty() {
        return Some("the host has no RDMA device; declare one under `devices`".to_owned());
    }
    if devices.values().all(|device| device.in_verbs.get() == Some(&false)) {
        return Some(
            "libibverbs lists no device; install its providers (ibverbs-providers on Debian)"
                .to_owned(),
        );
    }
    let ports = || {
        devices
            .iter()
            .flat_map(|(name, device)| device.ports.values().map(move |port| (name, port)))
    };
    let has_address = |netdev: &str| {
        // An address on a VLAN above it serves as well.
        let mut family = topology.interfaces.iter().filter(|(name, interface)| {
            name.as_str() == netdev || interface.parent.as_deref() == Some(netdev)
        });
        family.any(|(_, interface)| {
            interface
                .addresses
                .get()
                .is_none_or(|all| all.iter().any(|address| address.is_assigned()))
        })
    };
    let bare = ports().filter(|(_, port)| port.link_layer.get() != Some(&LinkLayer::Infiniband));
    let bare = bare.filter_map(|(name, port)| Some((name, port.netdev.as_ref()?)));
    let bare: Vec<_> = bare
        .filter(|(_, netdev)| !has_address(netdev))
        .map(|(name, netdev)| format!("{netdev} (under {name})"))
        .collect();
    if !bare.is_empty() {
        return Some(format!(
            "verbs needs an IP address, and there is no address on {}; add one under `interfaces`",
            text::list(bare)
        ));
    }
    let is_active = ports().any(|(_, port)| port.state.get() == Some(&PortState::Active));
    (!is_active).then(|| format!("no port of {} is active", text::list(devices.keys())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_layer_meets_a_name_and_a_prefix_does_not() {
        for wanted in ["verbs", "Verbs", "rxm", "verbs;ofi_rxm"] {
            assert!(is_layer_of(wanted, "verbs;ofi_rxm"), "{wanted}");
        }
        assert!(!is_layer_of("verb", "verbs"));
        assert!(!is_layer_of("verbs;ofi_rxm", "tcp;ofi_rxm"));
    }
}
