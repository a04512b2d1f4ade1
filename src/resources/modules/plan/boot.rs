//! With `persist`, the file that acts on modules before rdmactl runs at boot.

use std::path::Path;

use super::parameters::spelled;
use super::{Parameters, Wanted};
use crate::model::{Code, Context, Draft, Finding, Kind, ModuleName};
use crate::resources::common::file::FileOperation;
use crate::resources::common::value::KernelValue;
use crate::resources::modules::options::COMMAND_LINE;
use crate::resources::modules::{Module, Observed, Operation};

pub fn plan<Op: From<FileOperation>>(
    wanted: &Wanted,
    parameters: &Parameters,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let absent = || wanted.iter().filter(|(_, present)| !present.value);
    let values = parameters.declared.values().flat_map(|declared| declared.values());
    let first = values.map(|own| &own.key).chain(absent().map(|(_, own)| &own.key)).next();
    if !context.persist {
        return;
    }
    let Some(key) = first else { return lift_blacklist(wanted, observed, context, draft) };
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
            let found = module.and_then(|own| {
                overridden((name, own), (parameter, &wanted.value), &drop_in.file.path)
            });
            draft.findings.extend(found.map(|own| own.at(wanted.key.clone())));
        }
        draft.relies(Kind::Module.id(name), resource.clone());
    }
    // An `install` line would also stop the modprobe of an undo.
    content.extend(absent().map(|(name, _)| format!("blacklist {name}\n")));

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

/// With nothing left to write, the file could stay until `--prune`. It must not keep out a module that is wanted.
fn lift_blacklist<Op: From<FileOperation>>(
    wanted: &Wanted,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let Some(drop_in) = observed.drop_in.as_ref().filter(|own| own.is_of(context.owner)) else {
        return;
    };
    let lines = drop_in.file.content().unwrap_or_default().lines();
    let mut listed =
        lines.filter_map(|line| wanted.get_key_value(line.strip_prefix("blacklist ")?));
    if let Some((name, present)) = listed.next()
        && let Some(step) = drop_in.file.removal(&context, draft)
    {
        draft.relies(Kind::Module.id(name), step.resource.clone());
        draft.step(step.entry(&present.key).reason(format!("it blacklists {name}")));
    }
}

fn line(module: &ModuleName, name: &str, value: &KernelValue) -> String {
    format!("options {module} {}\n", Operation::argument(name, value))
}

/// modprobe passes the options of all files in the order of their names, and then the kernel's
/// command line. The last value wins.
fn overridden(
    (name, module): (&ModuleName, &Module),
    (parameter, wanted): (&str, &KernelValue),
    own_file: &Path,
) -> Option<Finding> {
    let value = module.configured.get(parameter).filter(|value| !wanted.is(value))?;
    let (source, hint) = match module.configured_by.get(parameter)?.as_str() {
        COMMAND_LINE => (
            format!("{name}.{parameter} on the kernel's command line"),
            "remove that argument in the boot loader".to_owned(),
        ),
        path if Path::new(path).file_name() > own_file.file_name() => (
            path.to_owned(),
            format!(
                "remove that option, or give the file a name that sorts before {}",
                own_file.file_name()?.display()
            ),
        ),
        _ => return None,
    };
    let message =
        format!("at boot {name} gets {parameter}={value}, not {wanted}, because {source} wins");
    Some(Finding::warning(Code::ParameterOverridden, message).hint(hint).on(Kind::Module.id(name)))
}
