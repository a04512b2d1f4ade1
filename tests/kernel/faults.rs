//! Failing and killing an apply at each of its steps.

use crate::guest::Guest;

/// For each step of the plan: a failure must leave `dump` as it was, and after a kill the next
/// apply must undo the dead one's work and give the desired state. `setup` and `dump` are shell text.
pub fn survives_every_fault(guest: &Guest, setup: &str, config: &str, flags: &[&str], dump: &str) {
    guest.sh(setup);
    let file = guest.config(config);
    let apply = |fault: &str| {
        let (file, flags) = (file.display(), flags.join(" "));
        guest.try_sh(&format!(
            "RDMACTL_FAULT={fault} exec rdmactl apply -f {file} --format json {flags}"
        ))
    };
    let revert = || guest.rdmactl(&["revert", "--allow-disruption"]).exits(0);

    // A first round trip shows the desired state, and loads the modules, which stay.
    let before = guest.sh(dump);
    apply("").exits(0);
    let desired = guest.sh(dump);
    assert_ne!(before, desired, "the dump does not show what the config changes");
    revert();
    assert_eq!(guest.sh(dump), before, "after revert");
    let steps = apply("").exits(0).actions().len();
    revert();

    for step in 1..=steps {
        let failed = apply(&format!("fail:{step}")).exits(1);
        assert_eq!(failed.actions()[step - 1]["outcome"], "failed", "{failed}");
        assert_eq!(guest.sh(dump), before, "after step {step} failed: {failed}");

        apply(&format!("kill:{step}")).exits(137);
        // Its own first step fails before it runs, which lays bare what the recovery did.
        let recovered = apply("fail-before:1").exits(1);
        assert_eq!(recovered.findings("recovered").len(), 1, "{recovered}");
        assert_eq!(guest.sh(dump), before, "after a kill at step {step}: {recovered}");
    }
    apply(&format!("kill:{}", steps.div_ceil(2))).exits(137);
    apply("").exits(0);
    assert_eq!(guest.sh(dump), desired, "after recovering and converging");
}
