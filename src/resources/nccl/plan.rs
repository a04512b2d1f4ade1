//! Comparing the `nccl` section with the host.

use std::path::Path;

use super::{BLOCKS, Observed, PATH, Spec};
use crate::model::{Code, Context, Draft, Finding, KeyPath, text};
use crate::resources::common::block::{BlockOperation, Derived, environment};

pub fn plan<Op: From<BlockOperation>>(
    spec: Option<&Spec>,
    derived: &Derived,
    observed: &Option<Observed>,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let settings = derived.all(spec.map(Spec::settings).unwrap_or_default());
    let file = observed.as_ref().and_then(|own| own.files.get_key_value(Path::new(PATH)));
    let Some((observed, file)) = observed.as_ref().zip(file) else {
        let unknown =
            Finding::unobserved(PATH, "the snapshot does not cover it").on(BLOCKS.resource());
        return draft.findings.extend(spec.map(|_| unknown.at(KeyPath::new("nccl"))));
    };
    if derived.is_unknown {
        return;
    }
    if settings.is_empty() {
        return BLOCKS.sweep(&observed.files, None, &context, draft, |block, _| block);
    }
    let step = BLOCKS.edit(file, &settings, &context, draft, |block, _| block);
    draft.add_steps(step.map(|step| derived.order(step)));

    let document = BLOCKS.document(file.1);
    let lines = document.iter().flat_map(|own| own.assignments());
    let has_block = document.as_ref().is_some_and(|own| own.has_block(context.owner));
    let before = lines
        .take_while(|line| line.owner != Some(context.owner))
        .filter(|line| line.owner.is_none());
    let earlier = before
        .filter(|line| settings.get(line.name).is_some_and(|own| *own != line.value))
        .map(|line| {
            let fate = if has_block {
                "comes before the declared value, and overrides it"
            } else {
                "is overridden by the declared value"
            };
            let message = format!(
                "{}={} in {PATH}:{} {fate}",
                line.name,
                text::shorten(line.value),
                line.line
            );
            let hint =
                "`apply` puts rdmactl's block first; remove the line, and stop the program that wrote it";
            (line.name, Finding::warning(Code::SettingOverridden, message).hint(hint))
        });
    for (name, finding) in earlier.chain(environment::overrides(&observed.earlier, &settings)) {
        draft.add_finding(finding.on(BLOCKS.resource()).at(BLOCKS.key_of(name, derived)));
    }
}
