//! Feeding any bytes to the parsers that we wrote. None may panic or hang.
//!
//! `scripts/fuzz` drives these from `fuzz/`, and seeded property tests do in every test run.

#[cfg(test)]
mod properties;
mod trees;

pub use trees::{host_files, pci_config, pci_functions, sysfs_values};

use crate::catalog::{Operation, Snapshot};
use crate::config::{self, Config, SourceFile};
use crate::engine::Record;
use crate::model::{HostIdentity, SavedCounters};
use crate::resources::adapters::firmware;
use crate::resources::libfabric::version::{Requirement, Version};
use crate::sys::libraries::cache;
use crate::sys::netlink::{
    self, Attributes, address, dcb, devlink, ethtool, link, neighbour, nexthop, rdma, route, rule,
    vf,
};
use crate::sys::steering::{Field, Match, reply, value};
use crate::sys::verbs::remote::wire;
use crate::sys::{mstconfig, ssh};
use crate::workflow::{self, PlanOptions, Verdict};
use crate::{doctor, fleet, report};

pub fn netlink_replies(bytes: &[u8]) {
    for body in netlink::frames(bytes).map(|frame| frame.body).chain([bytes]) {
        let _ =
            (link::parse(body), address::parse(body), neighbour::parse(body), rule::parse(body));
        if let Some(mut parsed) = route::parse(body) {
            route::follow(&mut parsed, |index| *index = 1);
            assert!(route::plain::entries(&parsed, |_| None).len() <= parsed.hops.len().max(1));
        }
        let _ = (nexthop::parse(body), rdma::parse_device(body));
        let resources = rdma::parse_resources(body);
        assert!(resources.addresses.iter().flatten().all(|own| !own.is_unspecified()));
        let _ =
            (devlink::parse_parameter(body), devlink::parse_eswitch_mode(body), vf::parse(body));
        let _ = (dcb::parse(body), ethtool::bits(Attributes(body)));
        let _ = (reply::parse_qdisc(body), reply::parse_filter(body));
        let framed: usize = Attributes(body).into_iter().map(|(_, value)| 4 + value.len()).sum();
        assert!(framed <= body.len());
    }
}

/// Journals hold a match as text, so what is shown must read back the same.
pub fn match_values(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = value::parse_bytes(&text);
    for &field in Field::ALL {
        if let Ok((field, bits)) = value::parse(field, &text) {
            assert!(bits.value & !bits.mask == 0 && bits.mask & !field.full_mask() == 0);
        }
    }
    let whole = Field::ALL
        .iter()
        .map(|field| format!("{{{}: {text}}}", field.name()))
        .chain([text.to_string()]);
    for parsed in whole.filter_map(|text| text.parse::<Match>().ok()) {
        assert!(parsed.to_string().parse::<Match>().is_ok_and(|again| again == parsed), "{parsed}");
    }
}

pub fn versions(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    let _ = text.parse::<Requirement>();
    let parsed: Vec<_> = text.split(' ').take(4).filter_map(Version::read).collect();
    for (one, other) in parsed.iter().flat_map(|one| parsed.iter().map(move |other| (one, other))) {
        assert_eq!(one.rank(other), other.rank(one).reverse());
    }
}

/// What mstconfig prints. A row holds only words of the text.
pub fn firmware_tables(bytes: &[u8]) {
    let text = String::from_utf8_lossy(bytes);
    for (key, row) in mstconfig::parse(&text, &["PCI_DOWNSTREAM_PORT_OWNER_CAPABILITY"]) {
        assert!(
            [&key, &row.next_boot]
                .iter()
                .all(|own| text.contains(*own) && !own.contains(char::is_whitespace))
        );
        let _ = firmware::Value::of_shown(&row.next_boot);
    }
}

/// The value of `SSH_CONNECTION`. What it gives is compared with the kernel's addresses.
pub fn ssh_connection(bytes: &[u8]) {
    if let Some((local, remote)) = ssh::parse(&String::from_utf8_lossy(bytes)) {
        assert!([local, remote.ip()].iter().all(|own| *own == own.to_canonical()));
    }
}

pub fn loader_cache(bytes: &[u8]) {
    assert!(cache::parse(bytes).is_none_or(|entries| entries.len() <= bytes.len()));
}

/// What the other host of a probe sends. No more than one line is ever held, and what is accepted
/// can be sent on.
pub fn probe_lines(mut bytes: &[u8]) {
    loop {
        match wire::decode(bytes) {
            Ok(Some((line, length))) => {
                assert!(length <= wire::LONGEST && bytes[length - 1] == b'\n');
                assert_eq!(wire::decode(&bytes[..length - 1]), Ok(None));
                let again = wire::decode(&wire::encode(&line));
                assert!(matches!(again, Ok(Some(_)) | Err(wire::Malformed::TooLong)), "{line:?}");
                bytes = &bytes[length..];
            }
            Ok(None) => return assert!(bytes.len() < wire::LONGEST),
            Err(malformed) => return assert!(!malformed.to_string().contains(char::is_control)),
        }
    }
}

pub fn journal(bytes: &[u8]) {
    if let Ok(record) = Record::<Operation>::parse(bytes, "") {
        assert!(record.started <= record.steps.len());
        record
            .standing()
            .into_iter()
            .flat_map(|index| record.undo_of(index))
            .for_each(|operation| _ = operation.to_string());
        let records = [record];
        let _ = (report::history::text(&records), report::history::json(&records));
    }
}

/// A snapshot from another host, and saved counters to count from.
pub fn snapshots(bytes: &[u8]) {
    let Ok(stored) = serde_json::from_slice::<serde_json::Value>(bytes) else { return };
    let saved = serde_json::from_value::<SavedCounters>(stored["counters"].clone()).ok();
    let Ok(snapshot) = serde_json::from_value::<Snapshot>(stored["snapshot"].clone()) else {
        return;
    };
    let problems = Ok(doctor::examine(&snapshot, saved.as_ref()));
    assert!(report::doctor::brief(None, &problems).len() <= 201);
    assert!(!report::status::text(&snapshot, true).contains("\x1b[2J"));
    report::counters::text(&snapshot.topology, saved.as_ref(), true);
    report::topology::text(&snapshot);
    let _ = fleet::export(&snapshot, |config| {
        Ok(workflow::plan(config, &snapshot, &PlanOptions::default()))
    });
}

/// What is accepted must print as a config that reads back the same, as `persist` stores that.
pub fn configs(bytes: &[u8]) {
    let node = HostIdentity {
        hostname: "node07".to_owned(),
        product: Some(String::new()),
        ..Default::default()
    };
    let parse = |text: &str| Config::parse(vec![SourceFile::new("fuzzed", text)]);
    let print = |config: &Config| {
        config.for_host(&node).ok().map(|merged| config::to_yaml(&merged.to_value()))
    };
    let config = match parse(&String::from_utf8_lossy(bytes)) {
        Ok(config) => config,
        Err(errors) => return assert!(!report::findings::render(&errors).is_empty()),
    };
    // A comment with `&` in it changes nothing, except that the parser takes two passes.
    let surveyed = parse(&format!("# &\n{}", String::from_utf8_lossy(bytes)));
    assert!(surveyed.is_err() || surveyed.is_ok_and(|surveyed| print(&surveyed) == print(&config)));
    let Ok(merged) = config.for_host(&node) else { return };
    let printed = print(&config).unwrap_or_default();
    assert_eq!(parse(&printed).ok().and_then(|again| print(&again)).as_ref(), Some(&printed));
    let plan = workflow::plan(&merged, &Snapshot::default(), &PlanOptions::default());
    report::plan::check(&Verdict::observed("node", plan));
}
