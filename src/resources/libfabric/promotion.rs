//! Finding out, without changing anything, what it takes to make a copy the default.

use std::collections::BTreeSet;
use std::path::Path;

use super::SONAME;
use super::observed::{Installation, Promotion};
use crate::model::{Failure, text};
use crate::sys::Host;
use crate::sys::libraries::elf::Elf;
use crate::sys::libraries::{Library, Probe, fabric, loader, trust};

/// The copy's providers must have been listed.
pub fn try_out(host: &Host, copy: &Installation) -> Promotion {
    attempt(host, copy).unwrap_or_else(Promotion::Impossible)
}

fn attempt(host: &Host, copy: &Installation) -> Result<Promotion, Failure> {
    let failed = |trouble| Failure::new(format!("it {trouble}"));
    let in_place = copy.providers.answer().map_err(failed)?;
    if let Some(soname) = Elf::read(host, &copy.file).soname().filter(|soname| soname != SONAME) {
        return Err(Failure::new(format!("its soname is {soname}, and programs ask for {SONAME}")));
    }
    let found = Library::find(host, &copy.path);
    let library = found.answer().map_err(failed)?;
    library.exposure().map_or(Ok(()), Err)?;

    let alone = library.alone();
    let complaint = alone.get().and_then(|alone| alone.complaint.as_deref()).map(without_alias);
    let cause = match alone
        .and_then(|alone| fabric::list_providers(&alone, copy.provider_path.as_deref()))
    {
        Probe::Unknown(reason) => return Err(Failure::new(reason)),
        Probe::Failed(trouble) => format!("alone, it {}", without_alias(&trouble.to_string())),
        Probe::Works((_, alone)) if alone.registered.is_superset(&in_place.registered) => {
            return Ok(Promotion::Alone { complaint });
        }
        Probe::Works((_, alone)) => {
            let lost = in_place.registered.difference(&alone.registered);
            format!("alone, it does not find the providers {}", text::list(lost))
        }
    };
    with_folder(host, copy, cause.clone()).map_err(|failure| Failure {
        message: format!("{cause}, and its folder cannot be listed: {failure}"),
        ..failure
    })
}

fn with_folder(host: &Host, copy: &Installation, cause: String) -> Result<Promotion, Failure> {
    let folder = copy.path.parent().unwrap_or(&copy.path);
    let is_special = |c| text::is_unprintable(c) || matches!(c, '#' | '=');
    if folder.to_str().is_none_or(|name| name.contains(is_special) || name.trim() != name) {
        return Err(Failure::new("ld.so.conf cannot spell its name").hint("rename the folder"));
    }
    if host.canonical(folder.join(SONAME)).as_ref() != Some(&copy.file) {
        let failure = Failure::new(format!("the {SONAME} there is not this copy"));
        return Err(failure.hint("install the copy in a folder of its own"));
    }
    let others = other_libraries(host, folder);
    if others.contains("libc.so.6") {
        let failure = Failure::new("it holds a C library, which every program would get");
        return Err(failure.hint("load this copy by path, or through LD_LIBRARY_PATH"));
    }
    trust::with_contents(folder).try_for_each(|path| trust::only_root_writes(&path))?;
    let (replacing, adding) = loader::with_cache(host, |entries| {
        others.into_iter().partition(|name| {
            entries
                .iter()
                .any(|entry| entry.soname == name.as_str() && !entry.path.starts_with(folder))
        })
    });
    Ok(Promotion::WithFolder { cause, replacing, adding })
}

/// Each library once, as `libz.so.1` where it has such a name.
fn other_libraries(host: &Host, folder: &Path) -> BTreeSet<String> {
    let names = host.list(folder).ok().unwrap_or_default();
    let soname = |name: &String| {
        let (stem, ending) = name.split_once(".so").filter(|(stem, _)| stem.starts_with("lib"))?;
        match ending.strip_prefix('.') {
            Some(numbers) => Some(format!("{stem}.so.{}", numbers.split('.').next()?)),
            None => {
                let is_versioned = names.iter().any(|other| other.starts_with(&format!("{name}.")));
                (ending.is_empty() && !is_versioned).then(|| name.clone())
            }
        }
    };
    // A file such as libz.so.0.1 can go by the soname libz.so.1, which is then a link.
    let sonames = names.iter().filter_map(soname);
    sonames.filter(|name| name != SONAME && names.contains(name)).collect()
}

/// The stand-in path holds a pid, which would make each plan differ from the last.
fn without_alias(message: &str) -> String {
    let mut parts = message.split("/proc/");
    let mut plain = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let rest = part.split_once("/fd/").map_or(part, |(_, rest)| rest);
        plain.extend([SONAME, rest.trim_start_matches(|c: char| c.is_ascii_digit())]);
    }
    plain
}
