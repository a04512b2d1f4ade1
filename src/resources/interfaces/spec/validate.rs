//! The errors in the `interfaces` section that hold on any host.

use super::{AddressSpec, InterfaceSpec, LinkType, PARENT, Spec, State};
use crate::model::{Code, Finding, Findings, InterfaceName, KeyPath, RT_TABLE_MAIN};

pub fn validate(spec: &Spec) -> Vec<Finding> {
    const MTUS: std::ops::RangeInclusive<u32> = 1..=i32::MAX as u32;
    let mut errors = Findings::default();
    for (label, entry) in spec.iter().filter(|(_, entry)| !entry.is_ignored()) {
        let key = KeyPath::new("interfaces").join(label);
        errors
            .extend(invalid_shape(label, entry, &key).or_else(|| invalid_name(label, entry, &key)));
        errors.extend(entry.sysctl.iter().flat_map(|sysctls| sysctls.validate(&key)));
        if let Some(mtu) = entry.mtu.filter(|mtu| !MTUS.contains(mtu)) {
            let finding = Finding::error(Code::InvalidValue, format!("{mtu} is not an MTU"))
                .at(key.join("mtu"));
            errors.push(finding.hint("give it in bytes, such as 1500 or 9000"));
        }
        if entry.is_present() {
            errors.extend(invalid_addressing(label, entry, &key));
            errors.extend(entry.sriov.iter().flat_map(|own| own.validate(&key.join("sriov"))));
        }
    }
    errors.into_vec()
}

fn invalid_name(label: &str, entry: &InterfaceSpec, key: &KeyPath) -> Option<Finding> {
    if entry.name.is_some() || entry.link_type.is_some() {
        let refusal = entry.name_at(label, entry.link_type.map(|_| "x"), Some(0))?.err()?;
        let has_parent = entry.name.as_deref().unwrap_or(label).contains(PARENT);
        let lead =
            if has_parent && entry.link_type.is_some() { "even on a parent named x, " } else { "" };
        return Some(Finding::refused_name(&format!("{lead}{refusal}")).at(key.join("name")));
    }
    if entry.selector.is_some() {
        return None;
    }
    if label.contains(['*', '?', '[', '{']) {
        let message = format!("the key {label:?} is a name, and cannot be a glob");
        let hint = format!("give the entry any label, and `match: {{name: {label:?}}}`");
        return Some(Finding::error(Code::InvalidName, message).at(key.clone()).hint(hint));
    }
    // An alternative name may be long, so only its characters are checked.
    let checked: String = label.chars().take(if label.len() < 128 { 15 } else { 128 }).collect();
    let refusal = checked
        .parse::<InterfaceName>()
        .err()
        .filter(|_| label.is_ascii() || label.len() >= 128)?;
    let finding = Finding::error(Code::InvalidName, refusal).at(key.clone());
    Some(finding.hint("use the name that `ip link` shows, or add a `match`"))
}

fn invalid_shape(label: &str, entry: &InterfaceSpec, key: &KeyPath) -> Option<Finding> {
    let InterfaceSpec { selector, link_type, parent, vlan_id, pkey, name, .. } = entry;
    if selector.as_ref().is_some_and(|selector| selector.to_string().is_empty()) {
        let finding =
            Finding::error(Code::EmptyMatch, format!("the `match` of {label} has no condition"));
        return Some(
            finding
                .at(key.join("match"))
                .hint("to pick every interface, write `match: {name: \"*\"}`"),
        );
    }
    let (is_vlan, is_ipoib) =
        (*link_type == Some(LinkType::Vlan), *link_type == Some(LinkType::Ipoib));
    let (field, fault, hint) = match () {
        () if link_type.is_some() && selector.is_some() => (
            "match",
            "has both `type` and `match`",
            "`type` creates interfaces and `match` picks existing ones; use two entries",
        ),
        () if link_type.is_some() && parent.is_none() => (
            "type",
            "has a `type` but no `parent`",
            "name the interface under it, such as `parent: eth0`",
        ),
        () if link_type.is_none() && parent.is_some() => {
            ("parent", "has a `parent` but no `type`", "add `type: vlan` or `type: ipoib`")
        }
        () if !is_vlan && vlan_id.is_some() => (
            "vlan-id",
            "has a `vlan-id` but is not a VLAN",
            "add `type: vlan` and a `parent`, or remove it",
        ),
        () if !is_ipoib && pkey.is_some() => (
            "pkey",
            "has a `pkey` but is not a partition",
            "add `type: ipoib` and a `parent`, or remove it",
        ),
        // It may have inherited any other field.
        () if !entry.is_present() => return None,
        () if is_vlan && vlan_id.is_none() => {
            ("type", "is a VLAN with no `vlan-id`", "add one, such as `vlan-id: 100`")
        }
        () if is_ipoib && pkey.is_none() => {
            ("type", "is a partition with no `pkey`", "add one, such as `pkey: 0x8001`")
        }
        () if is_vlan && entry.ipoib_mode.is_some() => {
            ("ipoib-mode", "is a VLAN, which has no `ipoib-mode`", "remove it")
        }
        () if link_type.is_none()
            && name.as_ref().is_some_and(|name| {
                selector.as_ref().map_or(name != label, |own| own.name.is_some())
            }) =>
        {
            (
                "name",
                "renames an interface, so it must match on `pci`, `mac` or `device`",
                "do not match on `name`: after the rename, the old name no longer matches",
            )
        }
        () if entry.state == Some(State::Down) && entry.has_routing() => (
            "state",
            "is down, and so can have no routes",
            "declare `state: up`, or remove `routes` and `source-routing`",
        ),
        () => return None,
    };
    Some(
        Finding::error(Code::InvalidEntry, format!("entry `{label}` {fault}"))
            .at(key.join(field))
            .hint(hint),
    )
}

fn invalid_addressing(label: &str, entry: &InterfaceSpec, key: &KeyPath) -> Vec<Finding> {
    /// Between the rules of the local and the main table.
    const PRIORITIES: std::ops::RangeInclusive<u32> = 1..=32765;
    let mut errors = Vec::new();
    let mut refuse = |key: KeyPath, message: String, hint: &str| {
        errors.push(Finding::error(Code::InvalidValue, message).at(key).hint(hint));
    };
    for (place, address) in entry.addresses.iter().enumerate() {
        if matches!(address, AddressSpec::Derived(own) if entry.is_by_key() && *own.host_from == *label)
        {
            let key = key.join("addresses").join(place).join("host-from");
            refuse(
                key,
                format!("{label} cannot take its address from itself"),
                "name another interface",
            );
        }
    }
    for (place, route) in entry.routes.iter().enumerate() {
        let key = key.join("routes").join(place);
        if let Some(Ok(route)) = route.at(Some(0), RT_TABLE_MAIN, &key)
            && let Some(via) = route.via.filter(|via| via.is_ipv6() != route.to.addr().is_ipv6())
        {
            let message = format!("{via} cannot be the gateway to {}", route.to);
            refuse(key.join("via"), message, "give both in IPv4, or both in IPv6");
        }
    }
    if let Some(own) = &entry.source_routing {
        let key = key.join("source-routing");
        if let Some(Err(Finding { message, hint, .. })) =
            own.table.first().map(|own| own.for_one_interface())
        {
            refuse(key.join("table"), message, &hint.unwrap_or_default());
        }
        if let Some(priority) = own.priority.filter(|own| !PRIORITIES.contains(own)) {
            let message = format!(
                "a rule of priority {priority} would not come between the local and the main table"
            );
            refuse(key.join("priority"), message, "use 1 to 32765");
        }
    }
    errors
}
