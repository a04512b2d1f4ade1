//! What one rule needs, and what its backend can do.

use super::Depths;
use crate::model::{Code, Finding};
use crate::resources::flows::spec::{Backend, Flow, WrittenRule};
use crate::sys::mlx5::buffer::Buffers;
use crate::sys::steering::{Direction, Field, Key, Match, SCTP, TCP, Term, UDP, Verdict};

/// A finding, and the keys that lead from the rule to what it is about.
type Fault = (Finding, Vec<&'static str>);

/// The first thing that is wrong with it.
pub fn check(flow: &Flow, table: u16, rule: &WrittenRule, tables: &Depths) -> Option<Fault> {
    let matching = &rule.matching.0;
    let in_term = |&term: &Term| {
        let finding = prerequisite(term, matching).or_else(|| match flow.backend {
            Backend::Tc => lacking_in_tc(term),
            Backend::Mlx5Dr => lacking_in_mlx5(term, matching, flow.direction, table),
        })?;
        let keys = match term.key {
            Key::Outer(field) => vec!["match", field.name()],
            Key::Inner(field) => vec!["match", "inner", field.name()],
            Key::Raw(_) => vec!["match", "raw"],
        };
        Some((finding, keys))
    };
    let in_match = matching.terms().iter().find_map(in_term);
    in_match
        .or_else(|| multicast_in_root(flow, table, matching))
        .or_else(|| verdict(table, rule, tables))
        .or_else(|| device_actions(flow, table, rule))
}

/// The kernel puts such a rule after all others, whatever its priority.
fn multicast_in_root(flow: &Flow, table: u16, matching: &Match) -> Option<Fault> {
    let is_root = flow.backend == Backend::Mlx5Dr && table == 0 && flow.direction != Direction::Fdb;
    (is_root && Buffers::new(matching, true).is_multicast()).then(|| {
        let message = "in table 0, mlx5 ignores the priority of a rule for a multicast or broadcast destination";
        (unsupported(message, "`goto` a higher table, and match it there"), vec!["match"])
    })
}

fn unsupported(message: impl Into<String>, hint: &str) -> Finding {
    Finding::error(Code::FlowUnsupported, message).hint(hint)
}

fn prerequisite(term: Term, matching: &Match) -> Option<Finding> {
    const LEAST_ETHERTYPE: u128 = 0x600;
    const VLAN_TAGS: [u128; 2] = [0x8100, 0x88a8];
    let beside = |field| term.key.beside(field);
    let protocol = || matching.exact(beside(Field::Protocol));
    let is_ip = || matching.term(beside(Field::Ethertype)).is_some_and(Term::is_ip_version);
    let (needed, hint) = match term.key.field()? {
        Field::Protocol | Field::Dscp | Field::Ecn | Field::Ttl if !is_ip() => {
            ("an IP version", "add `ip-version: 4` or `ip-version: 6`, or an address")
        }
        Field::SrcPort | Field::DstPort if !matches!(protocol(), Some(TCP | UDP | SCTP)) => {
            ("a protocol that has ports", "add `protocol: udp` or `protocol: tcp`")
        }
        Field::TcpFlags if protocol() != Some(TCP) => ("TCP", "add `protocol: tcp`"),
        Field::Ethertype
            if term.is_exact()
                && (term.bits.value < LEAST_ETHERTYPE || VLAN_TAGS.contains(&term.bits.value)) =>
        {
            (
                "the type of what a frame carries",
                "use one from 0x0600, and match tags with `vlan-id` or `vlan-priority`",
            )
        }
        _ => return None,
    };
    Some(
        Finding::error(Code::FlowPrerequisite, format!("`{}` needs {needed}", term.key)).hint(hint),
    )
}

fn lacking_in_tc(term: Term) -> Option<Finding> {
    let name = match term.key {
        Key::Outer(Field::Ethertype | Field::Protocol | Field::VlanId | Field::VlanPriority) => {
            let message = || format!("tc matches `{}` only exactly", term.key);
            return (!term.is_exact()).then(|| unsupported(message(), "give each value a rule"));
        }
        Key::Outer(field) if field.is_in_header() => return None,
        Key::Outer(field) => field.name(),
        Key::Inner(_) => "inner",
        Key::Raw(_) => "raw",
    };
    Some(unsupported(format!("tc cannot match `{name}`"), "remove it, or use `backend: mlx5-dr`"))
}

fn lacking_in_mlx5(
    term: Term,
    matching: &Match,
    direction: Direction,
    table: u16,
) -> Option<Finding> {
    let is_sctp = || matching.exact(term.key.beside(Field::Protocol)) == Some(SCTP);
    let (message, hint) = match term.key.field() {
        Some(Field::SrcPort | Field::DstPort) if is_sctp() => {
            ("mlx5-dr cannot match SCTP ports", "use `backend: tc`")
        }
        Some(Field::SourceVport) if table > 0 && !term.is_exact() => {
            ("above table 0, `source-vport` takes no mask", "give each port a rule")
        }
        Some(Field::SourceVport) if table > 0 && direction == Direction::Tx => {
            ("above table 0, tx cannot match `source-vport`", "use `direction: fdb`")
        }
        None if matching.terms().last() == Some(&term)
            && Buffers::new(matching, table == 0).overlaps =>
        {
            ("`raw` masks bits that a named field sets too", "give each field in one way")
        }
        _ => return None,
    };
    Some(unsupported(message, hint))
}

fn verdict(table: u16, rule: &WrittenRule, tables: &Depths) -> Option<Fault> {
    let count = rule.verdicts().count();
    if count > 1 || (count == 0 && rule.tag.is_none()) {
        let message =
            if count > 1 { "the rule has several actions" } else { "the rule has no action" };
        let hint = "give one of `action: pass`, `action: drop`, `goto` and `vport`";
        return Some((Finding::error(Code::FlowAction, message).hint(hint), Vec::new()));
    }
    let (message, hint) = match rule.goto? {
        next if next <= table => {
            (format!("table {table} cannot go to table {next}"), "go to a higher table")
        }
        next if !tables.contains_key(&next) => {
            (format!("there is no table {next}"), "give a matcher of this flow that `table`")
        }
        _ => return None,
    };
    Some((Finding::error(Code::FlowGoto, message).hint(hint), vec!["goto"]))
}

fn device_actions(flow: &Flow, table: u16, rule: &WrittenRule) -> Option<Fault> {
    const LAST_TAG: u32 = (1 << 24) - 1;
    let is_tc = flow.backend == Backend::Tc;
    let (key, message, hint) = match (rule.tag, rule.vport) {
        (Some(_), _) if is_tc => ("tag", "tc has no `tag`", "use `backend: mlx5-dr`"),
        (_, Some(_)) if is_tc => ("vport", "tc has no `vport`", "use `backend: mlx5-dr`"),
        (Some(_), _) if flow.direction != Direction::Rx => {
            ("tag", "only received packets have a tag", "use `direction: rx`")
        }
        (Some(tag), _) if tag > LAST_TAG => ("tag", "a tag has 24 bits", "use 0 to 16777215"),
        (Some(_), _) if rule.verdicts().any(|verdict| verdict == Verdict::Drop) => {
            ("tag", "a dropped packet has no tag", "remove the tag")
        }
        (_, Some(_)) if flow.direction != Direction::Fdb => {
            ("vport", "only the embedded switch has ports", "use `direction: fdb`")
        }
        (_, Some(_)) if table == 0 => {
            ("vport", "table 0 cannot send to a port", "`goto` a higher table, and send from there")
        }
        _ => return None,
    };
    Some((unsupported(message, hint), vec![key]))
}
