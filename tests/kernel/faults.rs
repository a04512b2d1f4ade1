//! Failing and killing an apply at each of its steps.

use crate::guest::Guest;

/// For each step of the plan: a failure must leave the whole host as it was, and after a kill the
/// next apply must undo the dead one's work and give the desired state. `setup` is shell text.
pub fn survives_every_fault(guest: &Guest, setup: &str, config: &str, flags: &[&str]) {
    guest.sh(setup);
    let file = guest.config(config);
    let apply = |fault: &str| {
        let (file, flags) = (file.display(), flags.join(" "));
        guest.try_sh(&format!(
            "RDMACTL_FAULT={fault} exec rdmactl apply -f {file} --format json {flags}"
        ))
    };
    let revert = || guest.revert_with(&["--allow-disruption"]).exits(0);

    // A first round trip shows the desired state, and loads the modules, which stay.
    let before = guest.dump();
    apply("").exits(0);
    let desired = guest.dump();
    assert!(before != desired, "the dump does not show what the config changes");
    let reverted = revert();
    guest.assert_host(&before, format_args!("after {reverted}"));
    let steps = apply("").exits(0).actions().len();
    assert!(steps > 0, "the second apply did nothing");
    revert();

    for step in 1..=steps {
        let failed = apply(&format!("fail:{step}")).exits(1);
        assert_eq!(failed.actions()[step - 1]["outcome"], "failed", "{failed}");
        guest.assert_host(&before, format_args!("after step {step} failed: {failed}"));

        apply(&format!("kill:{step}")).exits(137);
        // Its own first step fails before it runs, which lays bare what the recovery did.
        let recovered = apply("fail-before:1").exits(1);
        assert_eq!(recovered.findings("recovered").len(), 1, "{recovered}");
        guest.assert_host(&before, format_args!("after a kill at step {step}: {recovered}"));
    }
    apply(&format!("kill:{}", steps.div_ceil(2))).exits(137);
    apply("").exits(0);
    guest.assert_host(&desired, "after recovering and converging");
    assert_eq!(desired.changes(&guest.dump()), [""; 0], "other modules are loaded");
}
