//! Comparing the `libfabric` section with the host.

use std::path::Path;

use super::observed::{Installation, Observed};
use super::spec::key;
use super::version::meets;
use super::{BLOCKS, Operation, SONAME, Spec, default_resource, providers, select, values};
use crate::model::{Code, Context, Draft, Finding, KeyPath, Kind, text};
use crate::resources::common::block;
use crate::resources::common::file::FileOperation;
use crate::sys::libraries::{LoadError, Probe};

pub fn plan<Op: From<Operation> + From<FileOperation>>(
    spec: Option<&Spec>,
    observed: &Observed,
    context: Context<'_>,
    draft: &mut Draft<Op>,
) {
    let unselects = !spec.is_some_and(Spec::selects) && select::sweep(observed, &context, draft);
    let nothing = Spec::default();
    let concerns_default = spec.is_some_and(Spec::concerns_default);
    let spec = spec.unwrap_or(&nothing);
    let copy = if spec.selects() {
        select::plan(spec, observed, &context, draft)
    } else if concerns_default {
        check_default(spec, observed, unselects, draft)
    } else {
        None
    };

    let settings_file = copy.and_then(|copy| plan_settings(spec, copy, observed, &context, draft));
    // While it is unclear where declared settings belong, no block is left over.
    if settings_file.is_some() || spec.settings().is_empty() {
        BLOCKS.sweep(&observed.files, settings_file, &context, draft, |block, _| {
            Operation::Settings(block)
        });
    }
    if let Some(copy) = copy {
        providers::check(spec, copy, observed, &context, draft);
        warn_of_surroundings(copy, observed, draft);
    }
    check_side_by_side(spec, observed, draft);
}

/// Gives the copy that programs get once the plan is applied, if it works.
fn check_default<'a, Op>(
    spec: &Spec,
    observed: &'a Observed,
    unselects: bool,
    draft: &mut Draft<Op>,
) -> Option<&'a Installation> {
    let fallback = observed.selection.fallback.as_deref().and_then(|file| observed.copy_at(file));
    let copy = match fallback {
        Some(copy) if unselects => Ok(copy),
        None if unselects => Err(LoadError::NotFound.finding(SONAME).into()),
        _ => observed.default.or_finding(SONAME),
    };
    let loaded = copy.and_then(|copy| Ok((copy, copy.identity.or_finding(copy.path.display())?)));
    let (copy, identity) = match loaded {
        Ok(loaded) => loaded,
        Err(finding) => {
            return report(block::stop_if_any(*finding, &spec.settings()), spec, observed, draft);
        }
    };
    if let Some(wanted) = spec.version.as_ref().filter(|wanted| !meets(&identity.version, wanted)) {
        let mut message = format!("programs get libfabric {copy}, and {wanted} is wanted");
        if !unselects {
            message.push_str(&format!("; {}", copy.why_default()));
        }
        let finding = Finding::unmet(Code::LibfabricVersion, message);
        report(
            finding.hint("install a match, or name its folder under `search`"),
            spec,
            observed,
            draft,
        );
    }
    Some(copy)
}

/// Adds what the host has instead, and the hint if one of those would do.
fn report<'a, Op>(
    mut finding: Finding,
    spec: &Spec,
    observed: &Observed,
    draft: &mut Draft<Op>,
) -> Option<&'a Installation> {
    if !observed.others.is_empty() && !matches!(observed.default, Probe::Unknown(_)) {
        finding.message.push_str(&format!("; also installed: {}", text::list(&observed.others)));
    }
    if let Some(copy) = observed.best_match(spec) {
        finding.hint = Some(format!("`select: true` makes {copy} the default"));
    }
    let key = if spec.version.is_some() { key("version") } else { KeyPath::new("libfabric") };
    draft.add_finding(finding.on(default_resource()).at(key));
    None
}

/// Gives the file that the settings go to, if there are any.
fn plan_settings<'a, Op: From<Operation>>(
    spec: &Spec,
    copy: &'a Installation,
    observed: &Observed,
    context: &Context<'_>,
    draft: &mut Draft<Op>,
) -> Option<&'a Path> {
    let settings = Some(spec.settings()).filter(|settings| !settings.is_empty())?;
    let Some(file) =
        copy.settings_file.as_ref().and_then(|path| observed.files.get_key_value(path))
    else {
        let message = format!("libfabric {copy} reads no libfabric.conf; that came with 1.18");
        let finding = Finding::blocker(Code::LibfabricNoConfigFile, message)
            .on(BLOCKS.resource())
            .at(BLOCKS.key());
        draft.add_finding(
            finding.hint("select a newer copy, or set the variables in the programs' environment"),
        );
        return None;
    };
    let step = BLOCKS.edit(file, &settings, context, draft, |block, _| Operation::Settings(block));
    draft.add_steps(step);
    draft.relies(BLOCKS.resource(), default_resource());

    for (name, value) in &settings {
        let kind = copy.providers.get().and_then(|known| known.setting_types.get(*name));
        let misfit = kind.and_then(|kind| values::misfit(name, value, *kind));
        draft
            .findings
            .extend(misfit.map(|own| own.on(BLOCKS.resource()).at(BLOCKS.key().join(name))));
    }

    // Only warnings, as a provider defines its settings only once it starts.
    let is_final = !draft.planned.changes_any(&providers::BRING_PROVIDERS);
    if let Some(known) = copy.providers.get().filter(|known| is_final && !known.settings.is_empty())
    {
        let mut warn = |name: &str, message: String, guess: Option<&str>| {
            let finding = Finding::warning(Code::LibfabricUnknownSetting, message);
            let hint = guess.map(|guess| format!("did you mean {guess}?"));
            draft.add_finding(Finding {
                hint,
                ..finding.on(BLOCKS.resource()).at(BLOCKS.key().join(name))
            });
        };
        for name in settings.keys().filter(|name| !known.settings.contains(**name)) {
            let guess = text::nearest(name, known.settings.iter().map(String::as_str));
            warn(
                name,
                format!("libfabric {copy} does not define {name}, and will ignore it"),
                guess,
            );
        }
        let named = settings.get("FI_PROVIDER").into_iter().flat_map(|list| list.split([',', '^']));
        for name in named
            .filter(|name| !name.is_empty())
            .filter_map(|name| providers::missing_layer(name, known))
        {
            let guess = text::nearest(name, known.registered.iter().map(String::as_str));
            warn("FI_PROVIDER", format!("libfabric {copy} has started no provider {name}"), guess);
        }
    }
    copy.settings_file.as_deref()
}

fn warn_of_surroundings<Op>(copy: &Installation, observed: &Observed, draft: &mut Draft<Op>) {
    let words = copy.identity.get().and_then(|identity| identity.printed.as_ref());
    draft.findings.extend(
        LoadError::printed(copy.path.display(), words)
            .map(|finding| finding.on(default_resource())),
    );
    for (variable, (path, _)) in
        observed.overrides.iter().filter(|(_, (_, file))| *file != copy.file)
    {
        let message = format!(
            "programs started from this environment get {} through {variable}",
            path.display()
        );
        let finding = Finding::warning(Code::LibfabricEnvironment, message).on(default_resource());
        draft.add_finding(
            finding.hint(format!(
                "{variable} overrides the loader's default; take that copy out of it"
            )),
        );
    }
}

fn check_side_by_side<Op>(spec: &Spec, observed: &Observed, draft: &mut Draft<Op>) {
    let unobserved = Probe::default();
    let mut all_load = true;
    for (index, copy) in spec.also().iter().enumerate() {
        let path = copy.path.display();
        let seen = observed
            .by_path
            .get(&copy.path)
            .or_else(|| Some(&observed.copy_at(&copy.path)?.identity));
        let mut find = |finding: Finding| {
            draft.add_finding(finding.on(Kind::Libfabric.id(&path)).at(key("also").join(index)))
        };
        match seen.unwrap_or(&unobserved).or_finding(&path) {
            Err(finding) => {
                all_load = false;
                find(*finding);
            }
            Ok(identity) => {
                if let Some(wanted) =
                    copy.version.as_ref().filter(|wanted| !meets(&identity.version, wanted))
                {
                    let message =
                        format!("{path} is libfabric {}, and {wanted} is wanted", identity.version);
                    find(
                        Finding::unmet(Code::LibfabricVersion, message)
                            .hint("install that version at this path"),
                    );
                }
                LoadError::printed(&path, identity.printed.as_ref()).map(find);
            }
        }
    }

    let (tried, outcome) = &observed.together;
    let was_tried = tried.iter().eq(spec.also().iter().map(|copy| &copy.path));
    let finding = match was_tried.then_some(outcome) {
        Some(Probe::Failed(trouble)) => {
            let message =
                format!("each copy under `also` loads alone, but in one process one {trouble}");
            Finding::unmet(Code::LibfabricCopiesClash, message)
                .hint("they need different builds of one library; rebuild or reorder them")
        }
        None | Some(Probe::Unknown(_)) if all_load && spec.also().len() > 1 => {
            Finding::unobserved("whether the copies load into one process", "it was not tried")
        }
        _ => return,
    };
    draft.add_finding(finding.on(Kind::Libfabric.id("also")).at(key("also")));
}
