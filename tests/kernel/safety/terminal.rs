use super::*;

/// Runs a command on a terminal, and types the answer.
fn on_a_terminal(guest: &Guest, command: &str, answer: &str) -> Run {
    guest.try_sh(&format!("echo {answer} | TERM=xterm script -qec '{command}' /dev/null"))
}

#[test]
fn asks_first_only_on_a_terminal() {
    let guest = Guest::fresh();
    let apply = format!("rdmactl apply -f {}", guest.config(MTUS).display());
    let declined = on_a_terminal(&guest, &format!("NO_COLOR=1 {apply}"), "no").exits(1);
    assert!(
        declined.stdout.contains("Apply these changes?") && !declined.stdout.contains("\x1b[3"),
        "{declined}"
    );
    assert_eq!(mtus(&guest), BEFORE);

    assert!(on_a_terminal(&guest, &apply, "yes").exits(0).stdout.contains("\x1b[33m~"));
    assert_eq!(mtus(&guest), AFTER);
    guest.rdmactl(&["revert"]).exits(0);
    assert!(
        !on_a_terminal(&guest, &format!("{apply} --yes"), "no")
            .exits(0)
            .stdout
            .contains("Apply these")
    );
}

#[test]
fn a_long_apply_shows_its_progress() {
    let guest = Guest::fresh();
    guest.write(
        "/etc/modprobe.d/slow.conf",
        "install ib_umad sleep 1; modprobe --ignore-install ib_umad\n",
    );
    let config = guest.config(&format!("modules: ib_umad\n{MTUS}"));
    let shown = on_a_terminal(
        &guest,
        &format!("stty cols 100; rdmactl apply --yes -f {}", config.display()),
        "",
    )
    .exits(0);
    assert!(shown.stdout.contains("2/4"), "{shown}");
}

#[test]
fn a_dropped_terminal_or_a_closed_pipe_does_not_interrupt() {
    let guest = Guest::fresh();
    let apply = paused_apply(&guest, MTUS, 2, "");
    apply.signal(Signal::SIGHUP);
    resume(apply).exits(0);
    assert_eq!(mtus(&guest), AFTER);

    guest.sh("rdmactl revert 2>&1 | true");
    assert_eq!(mtus(&guest), BEFORE);
    guest.sh(&format!("rdmactl apply -f {} 2>&1 | true", guest.config(MTUS).display()));
    assert_eq!(mtus(&guest), AFTER);
}
