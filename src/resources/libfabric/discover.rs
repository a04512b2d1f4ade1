//! Finding copies of libfabric, without loading any.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::observed::{Installation, Origin, Selection};
use super::{DROP_IN, LINK_FOLDER, SONAME};
use crate::model::Failure;
use crate::resources::common::file::ObservedFile;
use crate::sys::libraries::loader::{self, Listed};
use crate::sys::libraries::{elf, glob};
use crate::sys::{Host, process};

const VENDOR_FOLDERS: [&str; 9] = [
    "/usr/local",
    "/opt/amazon/efa",
    "/opt/cray/libfabric/*",
    "/opt/intel/oneapi/mpi/*/opt/mpi/libfabric",
    "/opt/intel/oneapi/mpi/*/libfabric",
    "/opt/spack/opt/spack/*/libfabric-*",
    "/opt/spack/opt/spack/*/*/libfabric-*",
    "/opt/conda",
    "/opt/libfabric",
];

/// Every copy once, in the order that the loader would try them.
pub fn all(host: &Host, search: &[PathBuf]) -> Vec<Installation> {
    let listed = loader::listed_folders(host);
    let mut known = loader::with_cache(host, |entries| {
        let ours = entries.iter().filter(|entry| entry.soname == SONAME);
        ours.map(|entry| entry.path.to_owned()).collect::<Vec<_>>()
    });
    let folders = listed.iter().map(|listed| listed.folder.clone()).chain(loader::system_folders());
    known.extend(folders.flat_map(|folder| files_in(host, &folder)));
    let mut found: Vec<_> = known.iter().map(|path| known_to_loader(host, path, &listed)).collect();

    let vendors = VENDOR_FOLDERS.iter().map(|pattern| (Path::new(pattern), Origin::Vendor));
    for (pattern, origin) in vendors.chain(search.iter().map(|path| (&**path, Origin::Search))) {
        for place in glob::expand(host, pattern) {
            let paths = if is_file(host, &place) {
                Vec::from_iter(is_libfabric(&place).then_some(place))
            } else {
                ["", "lib", "lib64"]
                    .iter()
                    .flat_map(|below| files_in(host, &place.join(below)))
                    .collect()
            };
            found.extend(paths.into_iter().map(|path| installation(host, path, origin.clone())));
        }
    }
    let mut files = BTreeSet::new();
    found.retain(|copy| {
        // A snapshot holds only UTF-8.
        copy.path.to_str().and(copy.file.to_str()).is_some()
            && is_file(host, &copy.file)
            && !elf::is_foreign(host, &copy.file)
            && files.insert(copy.file.clone())
    });
    found
}

/// The copy that the loader gives at `path`.
pub fn default_at(host: &Host, path: &Path) -> Installation {
    match loader::preloads(host).into_iter().find(|path| is_libfabric(path) && host.exists(path)) {
        Some(preloaded) => installation(host, preloaded, Origin::Preloaded),
        None => known_to_loader(host, path, &loader::listed_folders(host)),
    }
}

fn known_to_loader(host: &Host, path: &Path, listed: &[Listed]) -> Installation {
    let folder = path.parent().and_then(|folder| host.canonical(folder));
    let is_its_folder = |other: &Path| folder.is_some() && host.canonical(other) == folder;
    let origin = match listed.iter().find(|listed| is_its_folder(&listed.folder)) {
        Some(listed) if listed.by == Path::new(DROP_IN) => Origin::Selected,
        Some(listed) => Origin::Listed(listed.by.clone()),
        None if path.iter().any(|part| part == "glibc-hwcaps") => Origin::ForThisProcessor,
        None if loader::system_folders().iter().any(|folder| is_its_folder(folder)) => {
            Origin::System
        }
        None => Origin::Cached,
    };
    // A copy is known by its own place, not by our link to it.
    let target = path.starts_with(LINK_FOLDER).then(|| host.link_target(path)).flatten();
    installation(
        host,
        target.map_or_else(|| path.to_owned(), |target| path.with_file_name(target)),
        origin,
    )
}

fn installation(host: &Host, path: PathBuf, origin: Origin) -> Installation {
    let file = host.canonical(&path).unwrap_or_else(|| path.clone());
    Installation { path, file, origin, ..Installation::default() }
}

/// The soname comes first, as it outlives an upgrade of the file behind it.
fn files_in(host: &Host, folder: &Path) -> Vec<PathBuf> {
    let mut names = host.list(folder).ok().unwrap_or_default();
    names.retain(|name| is_libfabric(Path::new(name)));
    names.sort_by_key(|name| name != SONAME);
    names.iter().map(|name| folder.join(name)).collect()
}

fn is_libfabric(path: &Path) -> bool {
    let ending = path.file_name().and_then(|name| name.to_str()?.strip_prefix("libfabric.so"));
    ending.is_some_and(|ending| ending.chars().all(|c| c == '.' || c.is_ascii_digit()))
}

fn is_file(host: &Host, path: &Path) -> bool {
    host.metadata(path).get().is_some_and(std::fs::Metadata::is_file)
}

/// The copies that the caller's own environment puts before the default.
pub fn overrides(host: &Host) -> BTreeMap<String, (PathBuf, PathBuf)> {
    let items = |variable, separators: &[char]| {
        let value = if host.is_live() {
            std::env::var(variable).unwrap_or_default()
        } else {
            String::new()
        };
        value
            .split(separators)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
            .collect::<Vec<_>>()
    };
    let preloaded = items("LD_PRELOAD", &[':', ' ']).into_iter().find(|path| is_libfabric(path));
    let folders = items("LD_LIBRARY_PATH", &[':', ';']);
    let on_path = folders.iter().find_map(|folder| loader::copy_in(host, folder, SONAME));
    let with_file = |path: PathBuf| host.canonical(&path).map(|file| (path, file));
    let found = [("LD_PRELOAD", preloaded), ("LD_LIBRARY_PATH", on_path)].into_iter();
    found.filter_map(|(variable, path)| Some((variable.to_owned(), with_file(path?)?))).collect()
}

pub fn selection(host: &Host, default: Option<&Installation>) -> Selection {
    let ours = Listed { folder: LINK_FOLDER.into(), by: DROP_IN.into() };
    let listed = loader::listed_folders_assuming(host, Some(&ours));
    let theirs =
        listed.iter().filter(|listed| **listed != ours).map(|listed| listed.folder.clone());
    let fallback = theirs
        .chain(loader::system_folders())
        .find_map(|folder| loader::copy_in(host, &folder, SONAME));
    Selection {
        drop_in: ObservedFile::read(host, DROP_IN),
        link: ObservedFile::read(host, Path::new(LINK_FOLDER).join(SONAME)),
        cached: loader::cached(host, SONAME),
        cache_is_stale: !loader::cache_is_current(host, SONAME),
        fallback: fallback.and_then(|path| host.canonical(path)),
        obstacle: obstacle(host, default, &listed, &ours),
    }
}

fn obstacle(
    host: &Host,
    default: Option<&Installation>,
    listed: &[Listed],
    ours: &Listed,
) -> Option<Failure> {
    let is_unbeatable =
        |copy: &&Installation| matches!(copy.origin, Origin::Preloaded | Origin::ForThisProcessor);
    if let Some(copy) = default.filter(is_unbeatable) {
        let failure = Failure::new(format!("{} is {}", copy.path.display(), copy.origin));
        return Some(failure.hint("take that copy out of there, and run ldconfig"));
    }
    if host.is_live() && process::find("ldconfig").is_none() {
        return Some(Failure::new("ldconfig is not installed").hint("install glibc's programs"));
    }
    if !listed.contains(ours) {
        let failure = Failure::new(format!("{} does not include {DROP_IN}", loader::CONFIGURATION));
        return Some(failure.hint("add the line `include /etc/ld.so.conf.d/*.conf` at its top"));
    }
    let mut earlier = listed.iter().take_while(|listed| *listed != ours);
    let winner = earlier.find(|listed| loader::copy_in(host, &listed.folder, SONAME).is_some())?;
    let (by, folder) = (winner.by.display(), winner.folder.display());
    let failure = Failure::new(format!("{by} lists {folder} before {DROP_IN} is read"));
    Some(failure.hint("move that line to a file in /etc/ld.so.conf.d whose name sorts later"))
}
