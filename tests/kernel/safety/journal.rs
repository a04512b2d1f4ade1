use super::*;
use crate::soft_roce::{AS_TESTER, said};

const JOURNAL: &str = "/var/lib/rdmactl/journal.jsonl";

#[test]
fn plan_and_check_tell_of_an_interrupted_apply() {
    let guest = Guest::fresh();
    faulty_apply(&guest, MTUS, "kill:3", "").exits(137);
    said(&guest.plan(MTUS).exits(0), "interrupted");
    let as_user =
        format!("{AS_TESTER} rdmactl check --format json -f {}", guest.config(MTUS).display());
    said(&guest.try_sh(&as_user).exits(2), "interrupted");

    // The recovery dies too, and its last line is cut short.
    faulty_apply(&guest, MTUS, "kill-undo:2", "").exits(137);
    guest.sh(&format!("printf '{{\"undo' >>{JOURNAL}"));
    said(&guest.apply("interfaces: {eth0: {state: up}}").exits(0), "recovered");
    assert_eq!(mtus(&guest), BEFORE);
    assert_eq!(history(&guest), ["recovered", "applied"]);
}

#[test]
fn a_damaged_journal_stops_the_apply_before_any_change() {
    let guest = Guest::fresh();
    faulty_apply(&guest, MTUS, "kill:1", "").exits(137);
    let whole = guest.read(JOURNAL) + "\n";
    let later = whole.replacen("\"format\":", "\"format\":99", 1);
    for (text, cause) in [
        (whole.replacen("\n{", "\n?", 1), "line 2"),
        (later, "format 99"),
        ("garbage".to_owned(), "line 1"),
    ] {
        guest.write(JOURNAL, &text);
        let refusal = said(&guest.apply(MTUS).exits(1), "state-damaged");
        assert!(refusal.contains(JOURNAL) && refusal.contains(cause), "{refusal}");
        said(&guest.plan(MTUS).exits(1), "state-damaged");
        assert_eq!(mtus(&guest), [2000, 1500, 1500]);
    }
}

#[test]
fn a_full_disk_stops_the_apply_before_any_change_and_cannot_stop_an_undo() {
    let guest = Guest::fresh();
    guest.sh("mkdir /var/lib/rdmactl; mount -t tmpfs -o size=64k small /var/lib/rdmactl");
    let fill = "cat /dev/zero >/var/lib/rdmactl/filler || true";
    guest.sh(fill);
    assert!(said(&guest.apply(MTUS).exits(1), "journal-unwritable").contains("No space left"));
    assert_eq!(mtus(&guest), BEFORE);

    guest.sh("rm /var/lib/rdmactl/filler");
    let apply = paused_apply(&guest, MTUS, 2, "");
    guest.sh(fill);
    apply.signal(Signal::SIGTERM);
    resume(apply).exits(1);
    assert_eq!(mtus(&guest), BEFORE);
    assert_eq!(history(&guest), ["rolled_back"]);
    guest.sh("umount /var/lib/rdmactl");
}

#[test]
fn history_is_bounded() {
    let guest = Guest::fresh();
    guest.apply(MTUS).exits(0);
    guest.sh("cd /var/lib/rdmactl/history; for id in {2..60}; do echo \"$(<000001.jsonl)\" >$(printf %06d $id).jsonl; done");
    guest.apply("interfaces: {eth0: {mtu: 3000}}").exits(0);
    assert_eq!(
        guest.sh("ls /var/lib/rdmactl/history | sed -n '1p;$p;$='"),
        "000012.jsonl\n000061.jsonl\n50"
    );
}

#[test]
fn the_lock_names_its_holder() {
    let guest = Guest::fresh();
    let first = paused_apply(&guest, MTUS, 2, "");
    let refusal = said(&guest.apply_with(MTUS, &["--lock-timeout", "100ms"]).exits(1), "lock-held");
    assert!(refusal.contains(&format!("pid {} (rdmactl apply", first.pid())), "{refusal}");
    let meanwhile = guest.plan(MTUS).exits(0);
    said(&meanwhile, "apply-running");
    assert!(meanwhile.findings("interrupted").is_empty());
    resume(first).exits(0);
}

#[test]
fn twenty_applies_at_once_give_one_consistent_host() {
    let guest = Guest::fresh();
    let config = |number: u64| {
        let (mtu, netdev) = (2000 + number, number % 2);
        format!(
            "interfaces: {{eth0: {{mtu: {mtu}}}, eth1: {{mtu: {mtu}}}}}\ndevices: {{rxe0: {{type: rxe, netdev: eth{netdev}}}}}"
        )
    };
    let applies: Vec<_> = (0..20)
        .map(|number| {
            guest.spawn(&apply_command(&guest, &config(number), "", "--lock-timeout 110s"))
        })
        .collect();
    applies.into_iter().for_each(|apply| _ = apply.wait().exits(0));
    let [first, second, _] = mtus(&guest);
    assert_eq!(
        (first, crate::soft_roce::bound(&guest)),
        (second, format!("rxe0:eth{}", first % 2))
    );
    assert_eq!(history(&guest), ["applied"; 20]);
}

#[test]
fn an_apply_without_root_is_refused() {
    let guest = Guest::fresh();
    let apply =
        format!("{AS_TESTER} rdmactl apply --format json -f {}", guest.config(MTUS).display());
    said(&guest.try_sh(&apply).exits(1), "not-root");
    assert_eq!(mtus(&guest), BEFORE);
}
