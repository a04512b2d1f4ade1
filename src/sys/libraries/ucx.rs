//! Asking UCX which variables it has, what they are set to, and what it makes of new values.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_uint, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use nix::libc;
use serde::{Deserialize, Serialize};

use super::child::{self, Loaded, string};
use super::elf::Elf;
use super::library::LONG_DEADLINE;
use super::{Library, LoadError, Probe};
use crate::sys::Host;
use crate::sys::child::Task;

const REQUIRED: [&str; 4] = [
    "ucp_get_version_string",
    "uct_query_components",
    "ucs_config_parser_print_all_opts",
    "ucs_config_global_list",
];

/// Whatever ucx.conf says, loading must write no file, start no server and wait for no debugger.
const WHILE_LOADING: [(&str, &str); 7] = [
    ("UCX_LOG_FILE", "stderr"),
    ("UCX_LOG_LEVEL", "warn"),
    ("UCX_HANDLE_ERRORS", "none"),
    ("UCX_VFS_ENABLE", "n"),
    ("UCX_PROFILE_MODE", ""),
    ("UCX_STATS_DEST", ""),
    ("UCX_MEMTRACK_DEST", ""),
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub version: String,
    pub loaded_from: PathBuf,
    /// The `ucx.conf` files that it reads for every user, if they exist. Later files override earlier ones.
    pub files: Vec<PathBuf>,
    /// By their most specific names, as `ucx_info -c` shows them.
    pub variables: BTreeMap<String, Variable>,
    /// What it made of each `NAME=value` that it was given and knows.
    trials: BTreeMap<String, Trial>,
    pub printed: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Variable {
    /// None when it is deprecated, and so does nothing.
    pub value: Option<String>,
    /// The more general names that set it too, nearest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub inherits: Vec<String>,
    #[serde(skip)]
    syntax: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Trial {
    /// The variables that it sets, with their values in UCX's own spelling.
    Gives(BTreeMap<String, String>),
    Rejected {
        syntax: String,
    },
}

impl Report {
    pub fn trial(&self, name: &str, value: &str) -> Option<&Trial> {
        self.trials.get(&format!("{name}={value}"))
    }

    /// Whether `printed` holds its complaint of a value that we had it try.
    pub fn has_rejected(&self) -> bool {
        self.trials.values().any(|trial| matches!(trial, Trial::Rejected { .. }))
    }
}

type Variables = BTreeMap<String, Variable>;

/// The variables that setting `name` sets.
pub fn set_by<'a>(
    variables: &'a Variables,
    name: &'a str,
) -> impl Iterator<Item = (&'a String, &'a Variable)> {
    variables.iter().filter(move |(own_name, variable)| {
        *own_name == name || variable.inherits.iter().any(|parent| parent == name)
    })
}

pub fn inspect(host: &Host, request: &Path, settings: BTreeMap<String, String>) -> Probe<Report> {
    Library::find(host, request).and_then(|mut library| {
        let services = library.dependency("libucs.so.0").unwrap_or(&library.path).to_owned();
        let files = settings_files(host, &services);
        files.iter().for_each(|file| library.steered_by(file));
        library.steered_by(&services.with_file_name("ucx"));
        let task = Inspect { request: request.to_owned(), settings };
        library.run(&task, LONG_DEADLINE).map(|(report, output)| Report {
            files,
            printed: output.printed,
            ..report
        })
    })
}

/// One under the build's `sysconfdir` since 1.11, and one relative to libucs since 1.12.
fn settings_files(host: &Host, services: &Path) -> Vec<PathBuf> {
    let elf = Elf::read(host, services);
    let folders = elf.paths_ending("/ucx").into_iter();
    // The folder of its modules ends the same way.
    let folders = folders.filter(|folder| folder.iter().any(|part| part == "etc"));
    let (whole, relative): (Vec<_>, Vec<_>) =
        elf.paths_ending("/ucx.conf").into_iter().partition(|file| file.is_absolute());
    let prefix = services.parent().and_then(|folder| host.canonical(folder.join("..")));
    let relative = relative
        .iter()
        .filter_map(|file| Some(prefix.as_ref()?.join(file.strip_prefix("..").ok()?)));
    let mut files: Vec<_> =
        folders.map(|folder| folder.join("ucx.conf")).chain(whole).chain(relative).collect();
    files.dedup();
    files
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inspect {
    request: PathBuf,
    settings: BTreeMap<String, String>,
}

impl Task for Inspect {
    const NAME: &'static str = "ucx";
    type Reply = Result<Report, LoadError>;

    fn perform(self) -> Self::Reply {
        type Query = unsafe extern "C" fn(*mut *mut c_void, *mut c_uint) -> i8;
        type Version = unsafe extern "C" fn() -> *const c_char;
        child::forbid_loading_modules();
        let library = Loaded::open(&self.request, &REQUIRED)?;
        // SAFETY: the types are those of ucp.h and uct.h. The query loads the transports' modules,
        // which add their variables.
        let version = unsafe {
            library.function::<Query>("uct_query_components")?(&mut null_mut(), &mut 0);
            string(library.function::<Version>("ucp_get_version_string")?())
        };
        for (name, _) in WHILE_LOADING {
            set_variable(name, None);
        }
        let variables = variables_with(&library, [])?;
        Ok(Report {
            version: version.unwrap_or_default(),
            loaded_from: library.origin("ucp_get_version_string")?,
            trials: try_settings(&library, &variables, self.settings)?,
            variables,
            ..Report::default()
        })
    }

    fn environment(&self) -> Vec<(String, String)> {
        WHILE_LOADING.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }
}

/// UCX parses its environment again for each listing, into a scratch copy. So a value that is set
/// only now is checked and normalised, and has no effect.
fn try_settings(
    library: &Loaded,
    before: &Variables,
    mut settings: BTreeMap<String, String>,
) -> Result<BTreeMap<String, Trial>, LoadError> {
    let mut trials = BTreeMap::new();
    if settings.is_empty() {
        return Ok(trials);
    }
    // One bad value drops its whole table from the listing.
    let dropped = |name: &str, after: &Variables| {
        let mut targets = set_by(before, name);
        targets.find(|(target, _)| !after.contains_key(*target)).map(|(_, old)| old.syntax.clone())
    };
    let mut after = variables_with(library, &settings)?;
    for (name, value) in settings.iter().filter(|(name, _)| dropped(name, &after).is_some()) {
        if let Some(syntax) = dropped(name, &variables_with(library, [(name, value)])?) {
            trials.insert(format!("{name}={value}"), Trial::Rejected { syntax });
        }
    }
    if !trials.is_empty() {
        settings.retain(|name, value| !trials.contains_key(&format!("{name}={value}")));
        after = variables_with(library, &settings)?;
    }
    for (name, value) in &settings {
        let values = set_by(&after, name)
            .filter_map(|(target, variable)| Some((target.clone(), variable.value.clone()?)));
        let values: BTreeMap<_, _> = values.collect();
        if !values.is_empty() {
            trials.insert(format!("{name}={value}"), Trial::Gives(values));
        }
    }
    Ok(trials)
}

fn set_variable(name: &str, value: Option<&str>) {
    // SAFETY: we start no thread, and those of UCX only wait for events, as no context is open.
    unsafe {
        match value {
            Some(value) => std::env::set_var(name, value),
            None => std::env::remove_var(name),
        }
    }
}

fn variables_with<'a>(
    library: &Loaded,
    settings: impl IntoIterator<Item = (&'a String, &'a String)> + Copy,
) -> Result<Variables, LoadError> {
    settings.into_iter().for_each(|(name, value)| set_variable(name, Some(value)));
    let listing = listing(library);
    settings.into_iter().for_each(|(name, _)| set_variable(name, None));
    Ok(parse_listing(&listing?))
}

/// What `ucx_info -caf` prints.
fn listing(library: &Loaded) -> Result<String, LoadError> {
    const VALUES_DOCUMENTATION_AND_HIDDEN: c_uint = 0b1101;
    type Print =
        unsafe extern "C" fn(*mut libc::FILE, *const c_char, c_uint, *mut c_void, *const c_char);
    let tables = library.address("ucs_config_global_list")?;
    let (mut buffer, mut size) = (null_mut(), 0);
    // SAFETY: the type is that of ucs/config/parser.h; versions without the last argument, a
    // filter, ignore it. Once the stream is closed, the buffer is a string that we own.
    unsafe {
        let print = library.function::<Print>("ucs_config_parser_print_all_opts")?;
        let stream = libc::open_memstream(&raw mut buffer, &raw mut size);
        if stream.is_null() {
            return Err(LoadError::Crashed("ran out of memory".to_owned()));
        }
        print(stream, c"UCX_".as_ptr(), VALUES_DOCUMENTATION_AND_HIDDEN, tables, null());
        libc::fclose(stream);
        let text = string(buffer);
        libc::free(buffer.cast());
        Ok(text.unwrap_or_default())
    }
}

fn parse_listing(listing: &str) -> Variables {
    let mut variables = Variables::new();
    let mut next = Variable::default();
    for line in listing.lines() {
        if let Some(syntax) = line.strip_prefix("# syntax:") {
            syntax.trim().clone_into(&mut next.syntax);
        } else if let Some(parents) = line.strip_prefix("# inherits:") {
            next.inherits = parents.split(',').map(|parent| parent.trim().to_owned()).collect();
        } else if line.starts_with("UCX_") {
            let name = line.split(['=', ' ']).next().unwrap_or(line);
            next.value = line.split_once('=').map(|(_, value)| value.to_owned());
            let variable = std::mem::take(&mut next);
            // Two tables can hold one name, and it may be deprecated in only one.
            let known = variables.entry(name.to_owned()).or_default();
            if known.value.is_none() {
                *known = variable;
            }
        }
    }
    variables
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_general_name_sets_the_variables_that_inherit_it() {
        let variables = parse_listing(
            "#\n# Sends per completion.\n# syntax:    unsigned integer\n\
             # inherits:  UCX_RC_TX_CQ_MODERATION, UCX_TX_CQ_MODERATION\n#\n\
             UCX_RC_VERBS_TX_CQ_MODERATION=64\n\n\
             # syntax:    N/A\nUCX_OLD (deprecated)\nUCX_TLS=a=b\n",
        );
        let set: Vec<_> =
            set_by(&variables, "UCX_TX_CQ_MODERATION").map(|(name, _)| name).collect();
        assert_eq!(set, ["UCX_RC_VERBS_TX_CQ_MODERATION"]);
        assert_eq!(variables["UCX_RC_VERBS_TX_CQ_MODERATION"].syntax, "unsigned integer");
        assert_eq!(variables["UCX_OLD"].value, None);
        assert_eq!(
            variables["UCX_TLS"],
            Variable { value: Some("a=b".into()), ..Variable::default() }
        );
    }
}
