//! Expanding a path with wildcards, as a shell would.

use std::path::{Component, Path, PathBuf};

use globset::{Glob, GlobSet, GlobSetBuilder};

use crate::sys::Host;

/// Keeps `/*/*/*/*/*` from walking the whole disk.
const MATCH_LIMIT: usize = 4096;

/// Whether every part of the pattern can be read, or else what is wrong.
pub fn check(pattern: &Path) -> Result<(), String> {
    pattern.components().try_for_each(|part| compile(part).map(drop))
}

/// The paths that exist and match, in byte order.
pub fn expand(host: &Host, pattern: &Path) -> Vec<PathBuf> {
    expand_assuming(host, pattern, None)
}

/// Like `expand`, as if the file `assumed` were in its folder too.
pub fn expand_assuming(host: &Host, pattern: &Path, assumed: Option<&Path>) -> Vec<PathBuf> {
    let mut paths = vec![PathBuf::new()];
    for part in pattern.components() {
        let Ok(glob) = compile(part) else { return Vec::new() };
        let Some(glob) = glob else {
            paths.iter_mut().for_each(|path| path.push(part));
            continue;
        };
        let wants_hidden = part.as_os_str().as_encoded_bytes().starts_with(b".");
        let matches_in = |folder: &PathBuf| {
            let mut names = host.list(folder).ok().unwrap_or_default();
            let extra = assumed.filter(|file| file.parent() == Some(folder));
            names.extend(extra.and_then(|file| Some(file.file_name()?.to_str()?.to_owned())));
            names.retain(|name| glob.is_match(name) && (wants_hidden || !name.starts_with('.')));
            names.sort_unstable();
            names.dedup();
            names.into_iter().map(|name| folder.join(name)).collect::<Vec<_>>()
        };
        paths = paths.iter().flat_map(matches_in).take(MATCH_LIMIT).collect();
    }
    paths.retain(|path| Some(path.as_path()) == assumed || host.exists(path));
    paths
}

/// Nothing for a part without wildcards.
fn compile(part: Component<'_>) -> Result<Option<GlobSet>, String> {
    let text = part.as_os_str().to_str().filter(|text| text.contains(['*', '?', '[', '{']));
    let built = text.map(|text| GlobSetBuilder::new().add(Glob::new(text)?).build());
    built.transpose().map_err(|error| error.kind().to_string())
}
