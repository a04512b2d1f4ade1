//! With `persist`, the file that gives modules their parameters before rdmactl runs at boot.

use super::Parameters;
use super::parameters::spelled;
use crate::model::{Code, Context, Draft, Finding, Kind, ModuleName};
use crate::resources::common::file::FileOperation;
use crate::resources::common::value::KernelValue;
use crate::resources::modules::{Observed, Operation};

pub fn plan<Op: From<FileOperation>>(
    parameters: &Parameters,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let first = parameters.declared.values().flat_map(|declared| declared.values()).next();
    let (true, Some(key)) = (context.persist, first.map(|declared| &declared.key)) else { return };
    let Some(drop_in) = observed.drop_in.as_ref().filter(|own| own.is_of(context.owner)) else {
        let finding =
            Finding::unobserved("the file in modprobe.d", "the snapshot does not cover it");
        let hint = "take the snapshot with `rdmactl snapshot -f CONFIG`";
        return draft.add_finding(finding.at(key.clone()).hint(hint));
    };
    let resource = Kind::File.id(drop_in.file.path.display());
    let mut content = format!("# Written by rdmactl for the owner {}.\n", context.owner);
    for (name, declared) in &parameters.declared {
        let module = observed.modules.get(name);
        for (parameter, wanted) in declared {
            let value = module.map(|module| spelled(module, parameter, &wanted.value));
            content += &line(name, parameter, value.as_ref().unwrap_or(&wanted.value));
        }
        draft.relies(Kind::Module.id(name), resource.clone());
    }

    let rebuild = |image| {
        let family = |id: &String| ["debian", "ubuntu"].contains(&id.as_str());
        let is_debian = context.identity.distribution.iter().any(family);
        let command = if is_debian { "update-initramfs -u" } else { "dracut --force" };
        format!("if {image} loads these modules, rebuild the initramfs with `{command}`")
    };
    let advice = drop_in.initramfs.as_ref().map(rebuild);
    match drop_in.file.drop_in(drop_in.file.with_content(content), key, &context, draft) {
        Some(mut step) => {
            step.notes.extend(advice);
            draft.step(step);
        }
        None if drop_in.is_newer_than_initramfs => {
            let message = format!("the initramfs is older than {}", resource.name);
            let finding =
                Finding::warning(Code::InitramfsStale, message).on(resource).at(key.clone());
            draft.add_finding(finding.hint(advice.unwrap_or_default()));
        }
        None => {}
    }
}

fn line(module: &ModuleName, name: &str, value: &KernelValue) -> String {
    format!("options {module} {}\n", Operation::argument(name, value))
}
