//! mlx5 direct rules through `watch`, against Debian's libmlx5 and against tests/fixtures/mlx5.c.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use nix::sys::signal::Signal;
use serde_json::Value;

use super::{exported_flows, guard, matcher, port_rule, status_rules};
use crate::guest::{Background, Guest};

const RX: &str = "backend: mlx5-dr, device: rxe0";
const DEVICE: &str = "devices: {rxe0: {type: rxe, netdev: eth0}}\n";
const ADD_DEVICE: &str =
    "ip link set eth0 up; modprobe rdma_ucm; rdma link add rxe0 type rxe netdev eth0";

fn install(guest: &Guest, build: &str) {
    let library = guest.fixture("mlx5").join(build);
    guest.sh(&format!(
        "mkdir -p /run/mlx5; install {} /usr/local/lib/libmlx5.so.1; ldconfig -X",
        library.display()
    ));
}

fn with_stand_in() -> Guest {
    let guest = Guest::fresh();
    guest.sh(ADD_DEVICE);
    install(&guest, "current.so");
    guest
}

fn watch(guest: &Guest, config: &str) -> Background {
    let mut watch =
        guest.spawn(&format!("exec rdmactl watch -f {}", guest.config(config).display()));
    guest.wait_until("the first pass is over", || {
        assert!(watch.is_running(), "{}", watch.stderr());
        watch.stderr().contains("watching")
    });
    watch
}

/// The calls so far, of which none was a misuse.
fn log() -> Vec<String> {
    let log = fs::read_to_string("/run/mlx5/log").unwrap_or_default();
    assert_eq!(log.lines().find(|line| line.starts_with("WRONG")), None);
    log.lines().map(str::to_owned).collect()
}

fn count(start: &str) -> usize {
    log().iter().filter(|line| line.starts_with(start)).count()
}

fn open_devices() -> usize {
    count("open") - count("destroy context")
}

fn living_rules() -> usize {
    count("rule") - count("destroy rule")
}

/// Each rule made since line `since`, as "table priority actions".
fn rules_made(since: usize) -> Vec<String> {
    let rule = |line: &String| Some(line.strip_prefix("rule ")?.split(" value").next()?.to_owned());
    log()[since..].iter().filter_map(rule).collect()
}

fn two_tables(action: &str) -> String {
    let entry =
        matcher("entry", 0, 3, &(port_rule(1, "tag: 5, goto: 2") + &port_rule(2, "action: pass")));
    let rules = port_rule(3, action) + &port_rule(4, "action: pass");
    guard(
        RX,
        &format!("{entry} deep: {{table: 2, priority: 900, size-hint: 1000, rules: [{rules}]}}"),
    )
}

#[test]
fn the_real_library_has_every_symbol_and_refuses_another_device() {
    let guest = Guest::fresh();
    guest.sh(ADD_DEVICE);
    let config = two_tables("action: drop");
    let hint = &guest.plan(&config).exits(1).findings("flow-no-holder")[0]["hint"];
    assert!(hint.as_str().unwrap().contains("rdmactl watch"));

    let _watch = watch(&guest, DEVICE);
    // The library is asked about the device only once it has all that this flow calls for.
    let refused = guest.plan(&config).exits(1);
    let counts = ["flow-not-mlx5", "flow-library"].map(|code| refused.findings(code).len());
    assert_eq!(counts, [1, 0], "{refused}");

    install(&guest, "old.so");
    let old = &guest.plan(&config).exits(1).findings("flow-library")[0]["message"];
    assert!(
        old.as_str().unwrap().contains("too old: it lacks mlx5dv_dr_action_create_dest_root_table")
    );

    guest.sh("chown tester /usr/local/lib/libmlx5.so.1");
    let exposed = &guest.plan(&config).exits(1).findings("flow-library")[0]["message"];
    assert!(exposed.as_str().unwrap().contains("a user other than root can replace"));
}

#[test]
fn watch_holds_the_rules_and_a_restart_restores_them() {
    let guest = with_stand_in();
    let config = two_tables("action: drop");
    let first = watch(&guest, &config);
    guest
        .wait_until("the rules are held", || living_rules() == 5 && guest.check(&config).code == 0);

    let real_run = log().iter().rposition(|line| line == "open").unwrap();
    let made = [
        "2 65535 return=15",
        "2 900 count drop",
        "2 900 count return=15",
        "0 3 count tag=5 goto=2",
        "0 3 count miss",
    ];
    assert_eq!(rules_made(real_run), made);
    let calls = log().split_off(real_run);
    let place = |start: &str| calls.iter().position(|line| line.starts_with(start)).unwrap();
    assert!(place("layout 10") < place("rule 2 900") && place("sync") < place("rule 0"));
    let rule = &status_rules(&guest)[0];
    assert_eq!([&rule["packets"], &rule["bytes"], &rule["tag"]], [7, 700, 5]);
    guest.sh(&format!(
        "runuser -u tester -- rdmactl check -f {}",
        guest.config(&exported_flows(&guest)).display()
    ));

    first.signal(Signal::SIGKILL);
    guest.wait_until("the worker has tidied up", || open_devices() == 0);
    assert_eq!(guest.check(&config).exits(2).findings("flow-no-holder").len(), 1);

    let second = watch(&guest, &config);
    guest
        .wait_until("the rules are back", || living_rules() == 5 && guest.check(&config).code == 0);
    second.signal(Signal::SIGTERM);
    second.wait().exits(0);
    assert_eq!((open_devices(), living_rules()), (0, 0));
}

#[test]
fn an_update_touches_only_what_changed_and_only_root_can_make_one() {
    let guest = with_stand_in();
    let _watch = watch(&guest, DEVICE);
    guest.apply(&two_tables("action: drop")).exits(0);

    let request = r#"{"set":{"flow":"guard","program":null}}"#;
    guest.write("/tmp/request", &format!("\0\0\0{}{request}", char::from(request.len() as u8)));
    let answer = guest.sh("runuser -u tester -- python3 -ISc 'import _socket, sys
holder = _socket.socket(_socket.AF_UNIX)
holder.connect(\"/run/rdmactl/holder.sock\")
holder.send(sys.stdin.buffer.read())
print(holder.recv(4096, _socket.MSG_WAITALL))' </tmp/request");
    assert!(answer.contains("only root may change"), "{answer}");

    let before = log().len();
    guest.apply(&two_tables("tag: 8")).exits(0);
    assert_eq!(rules_made(before), ["2 65535 return=15", "2 900 count tag=8 return=15"]);
    assert_eq!((open_devices(), living_rules()), (1, 5));
}

#[test]
fn each_direction_passes_in_its_own_way_and_the_buffers_are_the_known_ones() {
    let guest = with_stand_in();
    let _watch = watch(&guest, DEVICE);
    let zeros = "00".repeat(48);
    let matches = [
        "src-mac: 02:11:22:33:44:55, dst-mac: 0a:bb:cc:dd:ee:f1, ethertype: 0x8915, vlan-priority: 3, vlan-id: 291",
        "protocol: tcp, src-ip: 192.0.2.0/24, dst-ip: 198.51.100.7, src-port: 12345, dst-port: 443,
         tcp-flags: syn/syn+ack, ttl: 64",
        "protocol: udp, dscp: 26, ecn: 2, src-ip: '2001:db8:1:2::/64', src-port: 49153, dst-port: 4791,
         dst-ip: '2001:db8:a1a2:b1b2:c1c2:d1d2:e1e2:f1f2'",
        "ip-version: 4, protocol: udp, dst-port: 4791, bth-opcode: 129, bth-dst-qp: 0xabcdef,
         raw: {criteria: misc, mask: 40, value: 40}",
        "ip-version: 4, protocol: udp, dst-port: 4789, vxlan-vni: 0x123456,
         inner: {dst-mac: 02:00:00:00:00:09, dst-ip: 10.1.0.0/16}",
        &format!(
            "source-vport: 3, reg-c0: 0x11220000/0xffff0000, reg-c7: 0x55667788,
             raw: {{criteria: misc2, mask: {zeros}ffffffff, value: {zeros}deadbeef}}"
        ),
    ];
    let entry = matcher("entry", 0, 1, &(port_rule(1, "goto: 1") + &port_rule(2, "action: pass")));
    let known = (1..).zip(matches).map(|(priority, fields)| {
        matcher(
            &format!("known{priority}"),
            1,
            priority,
            &format!("{{match: {{{fields}}}, vport: 65535}}"),
        )
    });
    guest
        .apply(&guard(
            &format!("{RX}, direction: fdb"),
            &(entry.clone() + &known.collect::<String>()),
        ))
        .exits(0);

    let file: Value =
        serde_json::from_str(include_str!("../../../testdata/mlx5-match-vectors.json")).unwrap();
    for (priority, vector) in (1..=6).map(|priority| (priority, &file["vectors"][priority - 1])) {
        let [mask, value] = ["mask_hex", "value_hex"].map(|key| vector[key].as_str().unwrap());
        let criteria = &vector["match_criteria_enable"];
        assert!(log().contains(&format!("matcher 1 {priority} criteria {criteria} mask {mask}")));
        assert!(log().contains(&format!("rule 1 {priority} count vport=65535 value {value}")));
    }
    let made = rules_made(0);
    assert!(
        made.ends_with(&["65536 65535 return=15".into(), "0 1 count goto=65536".into()]),
        "{made:?}"
    );

    let before = log().len();
    let mixed = "{match: {ip-version: 4, protocol: udp, dst-port: 1}, action: pass},
                 {match: {ip-version: 6, protocol: tcp, dst-port: 1}, action: drop}";
    guest
        .apply(&guard(&format!("{RX}, direction: tx"), &(entry + &matcher("mixed", 1, 1, mixed))))
        .exits(0);
    let made =
        ["1 65535 miss", "1 1 count miss", "1 1 count drop", "0 1 count goto=1", "0 1 count"];
    assert_eq!(rules_made(before)[1..], made);
    assert_eq!((open_devices(), count("domain fdb"), count("domain tx")), (1, 2, 2));
}

/// Has the holder run `two_tables`, at a fraction of the cost of an `apply`. Gives its answer.
fn ask_for_two_tables() -> String {
    let rule = |table, priority, port, rest| {
        let matching = format!("{{ip-version: 4, protocol: udp, dst-port: {port}}}");
        format!(r#"{{"table": {table}, "priority": {priority}, "match": "{matching}", {rest}}}"#)
    };
    let rules = [
        rule(0, 3, 1, r#""verdict": {"goto": 2}, "tag": 5"#),
        rule(0, 3, 2, r#""verdict": "pass""#),
        rule(2, 900, 3, r#""verdict": "drop""#),
        rule(2, 900, 4, r#""verdict": "pass""#),
    ];
    let request = format!(
        r#"{{"set": {{"flow": "guard", "program": {{"target": {{"device": "rxe0", "direction": "rx"}},
            "rules": [{}], "size_hints": [[[2, 900], 1000]]}}}}}}"#,
        rules.join(",")
    );
    let mut holder = UnixStream::connect("/run/rdmactl/holder.sock").unwrap();
    holder
        .write_all(&[&(request.len() as u32).to_be_bytes(), request.as_bytes()].concat())
        .unwrap();
    let mut answer = Vec::new();
    holder.read_to_end(&mut answer).unwrap();
    String::from_utf8_lossy(&answer).into_owned()
}

#[test]
fn a_failure_of_any_call_or_step_is_undone_and_leaks_nothing() {
    let guest = with_stand_in();
    let mut watch = watch(&guest, DEVICE);
    let config = two_tables("action: drop");
    let fail = |call: &str| guest.write("/run/mlx5/fail", &format!("mlx5dv_{call}"));

    fail("dr_table_create 2");
    assert_eq!(guest.plan(&config).exits(1).findings("flow-device-refuses").len(), 1);

    for call in [
        "open_device 1",
        "dr_domain_create 1",
        "dr_table_create 2",
        "dr_action_create_dest_root_table 1",
        "dr_matcher_create 3",
        "dr_matcher_set_layout 1",
        "dr_action_create_drop 1",
        "devx_obj_create 2",
        "dr_action_create_flow_counter 3",
        "dr_action_create_tag 1",
        "dr_action_create_dest_table 1",
        "dr_action_create_default_miss 1",
        "dr_rule_create 5",
        "dr_domain_sync 3",
    ] {
        fail(call);
        let answer = ask_for_two_tables();
        assert!(answer.contains("No space left"), "{call}: {answer}");
        assert_eq!((open_devices(), living_rules()), (0, 0), "{call}");
    }

    fs::remove_file("/run/mlx5/fail").unwrap();
    guest.apply(&config).exits(0);
    let update = guest.config(&two_tables("tag: 8"));
    let apply = |fault: &str| {
        let file = update.display();
        guest.try_sh(&format!("RDMACTL_FAULT={fault} exec rdmactl apply --format json -f {file}"))
    };
    let is_rolled_back =
        || rules_made(0).last().unwrap() == "2 900 count drop" && living_rules() == 5;

    // The worker has made five rules so far, and a rehearsal makes only one.
    fail("dr_rule_create 6");
    assert!(apply("").exits(1).stdout.contains("No space left") && is_rolled_back());
    apply("fail:1").exits(1);
    assert!(is_rolled_back());

    // Whichever of `watch` and the next `apply` comes first undoes the dead one's work.
    apply("kill:1").exits(137);
    assert!(guest.apply(&config).exits(0).actions().is_empty() && is_rolled_back());

    fail("dr_rule_create 12 crash");
    assert!(apply("").exits(1).stdout.contains("libmlx5 crashed with SIGABRT"));
    guest.check(&config).exits(0);
    assert!(watch.is_running() && rules_made(0).ends_with(&["0 3 count miss".to_owned()]));
}
