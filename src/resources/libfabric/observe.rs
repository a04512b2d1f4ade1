//! Loading as few copies as the question needs.

use std::path::{Path, PathBuf};

use super::observed::{Installation, Observed};
use super::{BLOCKS, SONAME, Spec, default_resource, discover, promotion};
use crate::model::{Kind, Observing};
use crate::sys::Host;
use crate::sys::libraries::elf::Elf;
use crate::sys::libraries::{Library, LoadError, Probe, fabric, in_parallel};

pub fn observe(host: &Host, spec: Option<&Spec>, observing: Observing<'_>) -> Observed {
    let mut observed = Observed::default();
    let everything = observing.everything;
    let has_selected =
        observing.ours(Kind::Libfabric).any(|record| record.resource == default_resource());
    if everything || spec.is_some_and(Spec::concerns_default) {
        observe_copies(
            host,
            spec.unwrap_or(&Spec::default()),
            everything,
            has_selected,
            &mut observed,
        );
    } else if has_selected {
        observed.selection = discover::selection(host, None);
    }
    if let Some(spec) = spec {
        observe_by_path(host, spec, &mut observed);
    }
    let wants_files = everything || spec.is_some_and(Spec::needs_providers);
    let paths = observed.copies().filter_map(|copy| copy.settings_file.as_deref());
    observed.files =
        BLOCKS.observe(host, wants_files.then_some(paths).into_iter().flatten(), observing);
    observed
}

fn observe_copies(
    host: &Host,
    spec: &Spec,
    everything: bool,
    has_selected: bool,
    observed: &mut Observed,
) {
    let deep = everything || spec.needs_providers();
    let found = Library::find(host, Path::new(SONAME));
    observed.default = found.map(|library| discover::default_at(host, &library.path));
    observed.overrides = discover::overrides(host);
    if everything || spec.selects() || has_selected {
        observed.selection = discover::selection(host, observed.default.get());
        load_all(host, spec, observed, Some(deep), everything);
    } else {
        if let Probe::Works(default) = &mut observed.default {
            load(host, spec, default, Path::new(SONAME), deep);
        }
        // The others matter only to say what there is instead.
        if !observed.loaded_version().is_some_and(|version| spec.allows(&version)) {
            load_all(host, spec, observed, None, false);
        }
    }

    let chosen = spec.selects().then(|| choose(host, spec, observed)).flatten();
    let is_settled = observed.default.get().is_some_and(|default| observed.is_settled_on(default));
    let default = match &mut observed.default {
        Probe::Works(default) if !is_settled => Some(default),
        _ => None,
    };
    let mut candidates: Vec<_> = default.into_iter().chain(&mut observed.others).collect();
    candidates.retain(|copy| {
        copy.version().is_some() && (everything || chosen.as_ref() == Some(&copy.file))
    });
    in_parallel(&mut candidates, |copy| {
        if matches!(copy.providers, Probe::Unknown(_)) {
            load(host, spec, copy, &copy.path.clone(), true);
        }
        copy.promotion = Some(promotion::try_out(host, copy));
    });
}

/// Lists the providers of the highest matches, until one has some. Gives that one's file.
fn choose(host: &Host, spec: &Spec, observed: &mut Observed) -> Option<PathBuf> {
    let files = Vec::from_iter(observed.matches(spec).map(|copy| copy.file.clone()));
    let default = match &mut observed.default {
        Probe::Works(default) => Some((PathBuf::from(SONAME), default)),
        _ => None,
    };
    let others = observed.others.iter_mut().map(|copy| (copy.path.clone(), copy));
    let mut copies = Vec::from_iter(default.into_iter().chain(others));
    files.into_iter().find(|file| {
        let mut same =
            copies.iter_mut().filter(|(_, own)| own.file == *file && own.version().is_some());
        same.any(|(request, copy)| {
            if matches!(copy.providers, Probe::Unknown(_)) {
                load(host, spec, copy, request, true);
            }
            !copy.lacks_providers()
        })
    })
}

/// Finds and loads the other copies, and with them the default if it is given a depth.
fn load_all(
    host: &Host,
    spec: &Spec,
    observed: &mut Observed,
    default_is_deep: Option<bool>,
    deep: bool,
) {
    let found = discover::all(host, spec.search());
    let default_file = observed.default.get().map(|default| default.file.clone());
    let (same, others): (Vec<_>, _) =
        found.into_iter().partition(|copy| Some(&copy.file) == default_file.as_ref());
    observed.others = others;
    observed.searched = Some(spec.search().to_vec());

    let mut jobs: Vec<_> =
        observed.others.iter_mut().map(|copy| (copy.path.clone(), copy, deep)).collect();
    if let (Probe::Works(default), Some(deep)) = (&mut observed.default, default_is_deep) {
        jobs.insert(0, (PathBuf::from(SONAME), default, deep));
    }
    in_parallel(&mut jobs, |(request, copy, deep)| load(host, spec, copy, request, *deep));

    // A copy that has stopped loading through our link may still load in its own folder.
    let is_broken =
        |copy: &&Installation| matches!(copy.identity, Probe::Failed(LoadError::Unloadable(_)));
    if observed.default.get().filter(is_broken).is_some() {
        for mut copy in same {
            let request = copy.path.clone();
            load(host, spec, &mut copy, &request, deep);
            observed.others.extend(copy.version().is_some().then_some(copy));
        }
    }
}

/// With `deep` it also lists the providers.
fn load(host: &Host, spec: &Spec, copy: &mut Installation, request: &Path, deep: bool) {
    let elf = Elf::read(host, &copy.file);
    copy.symbol_versions = elf.symbol_versions();
    copy.settings_file =
        elf.paths_ending("/libfabric.conf").into_iter().find(|path| path.is_absolute());
    let declared = spec.settings().get(fabric::PROVIDER_PATH).map(|&own| own.to_owned());
    copy.provider_path = declared.filter(|_| copy.settings_file.is_some());
    copy.identity = Library::find(host, request).and_then(|mut library| {
        if !deep {
            return fabric::identify(&library);
        }
        for path in plugin_places(host, copy, &elf) {
            library.steered_by(&path);
        }
        match fabric::list_providers(&library, copy.provider_path.as_deref()) {
            Probe::Works((identity, providers)) => {
                copy.providers = Probe::Works(providers);
                Probe::Works(identity)
            }
            // A provider's fault does not hide the version.
            failed => {
                copy.providers = failed.map(|(_, providers)| providers);
                Library::find(host, request).and_then(|library| fabric::identify(&library))
            }
        }
    });
}

/// Its folder of providers, its settings, and the folders that those name instead.
fn plugin_places(host: &Host, copy: &Installation, elf: &Elf) -> Vec<PathBuf> {
    let mut places = elf.paths_ending("/libfabric");
    places.retain(|path| path.is_absolute());
    places.extend(copy.settings_file.clone());
    let settings =
        copy.settings_file.as_ref().and_then(|file| host.text(file).ok()).unwrap_or_default();
    let named = settings
        .lines()
        .find_map(|line| line.strip_prefix("FI_PROVIDER_PATH="))
        .unwrap_or_default();
    let named = named.split(':').chain(copy.provider_path.iter().flat_map(|own| own.split(':')));
    places.extend(named.map(|place| PathBuf::from(place.trim_start_matches(['@', '+']))));
    places
}

fn observe_by_path(host: &Host, spec: &Spec, observed: &mut Observed) {
    let mut copies: Vec<_> =
        spec.also().iter().map(|copy| (copy.path.clone(), Probe::default())).collect();
    in_parallel(&mut copies, |(path, probe)| {
        *probe = Library::find(host, path).and_then(|library| fabric::identify(&library));
    });
    if copies.len() > 1 && copies.iter().all(|(_, probe)| probe.get().is_some()) {
        let paths: Vec<_> = copies.iter().map(|(path, _)| path.clone()).collect();
        let outcome = fabric::load_together(host, &paths);
        observed.together = (paths, outcome);
    }
    observed.by_path = copies.into_iter().collect();
}
