//! The parent's side of loading a library: find all the code that would run, vet it, and only
//! then start the child.

use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use super::child::{LOG_MARK, STAGE_MARK};
use super::{LoadError, Probe, trust};
use crate::model::{Code, Failure, Finding, While, text};
use crate::sys::child::{self, ChildError, Task};
use crate::sys::{Host, process};

/// Enough to load a library and ask its version.
pub const SHORT_DEADLINE: Duration = Duration::from_secs(10);
/// Enough for it to open every device of a large host.
pub const LONG_DEADLINE: Duration = Duration::from_secs(30);

/// A library as the loader resolves it. None of its code has run.
pub struct Library {
    /// What `dlopen` is given: a soname or a path.
    pub request: PathBuf,
    pub path: PathBuf,
    /// What the loader prints at the start of each program that links it.
    pub complaint: Option<String>,
    /// The library, all that it links, and whatever else steers it.
    files: Vec<PathBuf>,
    /// Keeps a path under /proc alive.
    _descriptor: Option<File>,
}

/// What a child said besides its reply.
#[derive(Default)]
pub struct ChildOutput {
    /// An excerpt of what the library wrote to stdout and stderr.
    pub printed: Option<String>,
    /// The lines that it gave to a log callback, each with the call that it was in.
    pub log: Vec<(String, String)>,
    last_stage: String,
}

impl Library {
    /// Finds a soname as a program with a clean environment would, or takes an absolute path.
    pub fn find(host: &Host, request: &Path) -> Probe<Self> {
        if let Err(failure) = host.require_live() {
            return Probe::Unknown(failure.message);
        }
        if !request.is_absolute() {
            return Self::traced(request, request, None);
        }
        if let Err(trouble) = check_file(request) {
            return Probe::Failed(trouble);
        }
        // LD_PRELOAD would split such a path, so its folder goes by another name.
        let is_awkward = request.to_string_lossy().contains([' ', ':']);
        match request.parent().zip(request.file_name()) {
            Some((folder, name)) if is_awkward => {
                by_descriptor(folder).and_then(|(descriptor, alias)| {
                    Self::traced(request, &alias.join(name), Some(descriptor))
                })
            }
            _ => Self::traced(request, request, None),
        }
    }

    /// The library as it would load through a link in an empty folder, where `$ORIGIN` leads
    /// nowhere. A path under /proc stands in for that link, so nothing is written.
    pub fn alone(&self) -> Probe<Self> {
        by_descriptor(&self.path)
            .and_then(|(descriptor, alias)| Self::traced(&alias, &alias, Some(descriptor)))
    }

    /// Asks the loader, as ldd does, what preloading `spelling` maps.
    fn traced(request: &Path, spelling: &Path, descriptor: Option<File>) -> Probe<Self> {
        let mut command = process::clean_command("/proc/self/exe");
        command.arg("--version").env("LD_TRACE_LOADED_OBJECTS", "1").env("LD_PRELOAD", spelling);
        let trace = match process::capture(&mut command, &[], deadline(SHORT_DEADLINE)) {
            Ok(trace) => trace,
            Err(failure) => return Probe::Unknown(failure.message),
        };
        let Some(status) = trace.status else {
            return Probe::Failed(LoadError::Hung("hung while the loader read it".to_owned()));
        };
        let listing = String::from_utf8_lossy(&trace.stdout);
        let mapped: Vec<_> = listing.lines().filter_map(mapped_object).collect();
        match mapped.iter().find(|(name, _)| *name == spelling) {
            Some(&(_, path)) if status.success() => Probe::Works(Self {
                request: request.to_owned(),
                path: if request.is_absolute() { request } else { path }.to_owned(),
                files: mapped.iter().map(|&(_, path)| path.to_owned()).collect(),
                complaint: excerpt(
                    trace.stderr.lines().map(|line| line.trim_start_matches("/proc/self/exe:")),
                ),
                _descriptor: descriptor,
            }),
            _ => Probe::Failed(match preload_refusal(&trace.stderr) {
                Some("cannot open shared object file") if !request.is_absolute() => {
                    LoadError::NotFound
                }
                Some(reason) => LoadError::Unloadable(reason.to_owned()),
                None => LoadError::Unloadable(
                    excerpt(trace.stderr.lines())
                        .unwrap_or_else(|| format!("the loader ended with {status}")),
                ),
            }),
        }
    }

    /// The path of something that it links.
    pub fn dependency(&self, soname: &str) -> Option<&Path> {
        self.files.iter().map(PathBuf::as_path).find(|path| path.ends_with(soname))
    }

    /// Adds a file, or a folder of plugins, that decides which code the library runs.
    pub fn steered_by(&mut self, path: &Path) {
        self.files.extend(trust::with_contents(path));
    }

    /// Why root must not let programs load it, whoever is asking.
    pub fn exposure(&self) -> Option<Failure> {
        self.files.iter().find_map(|file| trust::only_root_writes(file).err())
    }

    pub fn run<T, Report>(&self, task: &T, limit: Duration) -> Probe<(Report, ChildOutput)>
    where
        T: Task<Reply = Result<Report, LoadError>>,
    {
        run_with_all(std::slice::from_ref(self), task, limit)
    }
}

/// The error in a config's path of a library, or of a folder of them.
pub fn check_path(path: &Path) -> Option<Finding> {
    const LENGTH_LIMIT: usize = 1024;
    let spelling = path.to_string_lossy();
    // The loader would expand `$ORIGIN` and `$LIB`.
    let is_special = |character| text::is_unprintable(character) || character == '$';
    (!path.is_absolute() || spelling.contains(is_special) || spelling.len() > LENGTH_LIMIT).then(
        || {
            let message = format!("{:?} cannot be the path of a library", text::shorten(&spelling));
            Finding::error(Code::InvalidPath, message)
                .hint("write it out from /, with no variable or `~`")
        },
    )
}

/// Has a child perform a task that loads these libraries.
pub fn run_with_all<T, Report>(
    libraries: &[Library],
    task: &T,
    limit: Duration,
) -> Probe<(Report, ChildOutput)>
where
    T: Task<Reply = Result<Report, LoadError>>,
{
    let mut files = libraries.iter().flat_map(|library| &library.files);
    if let Err(failure) = files.try_for_each(|file| trust::check(file)) {
        return Probe::Failed(LoadError::Untrusted(failure));
    }
    let fate = |how: String, printed: &str| {
        let output = ChildOutput::parse(printed);
        let last = output.printed.or_else(|| output.log.last().map(|(_, line)| line.clone()));
        let last = last.map(|last| format!(", after it said: {last}")).unwrap_or_default();
        format!("{how} in {}{last}", output.last_stage)
    };
    match child::run(task, deadline(limit)) {
        Ok(answer) => {
            answer.reply.map(|report| (report, ChildOutput::parse(&answer.printed))).into()
        }
        Err(ChildError::NotStarted(failure)) => Probe::Unknown(failure.message),
        Err(ChildError::Hung { limit, printed }) => {
            let how = format!("hung for {}", humantime::format_duration(limit));
            Probe::Failed(LoadError::Hung(fate(how, &printed)))
        }
        Err(ChildError::Crashed { signal, printed }) => {
            Probe::Failed(LoadError::Crashed(fate(format!("crashed with {signal}"), &printed)))
        }
        Err(ChildError::Exited { status, printed }) => Probe::Failed(LoadError::Crashed(fate(
            format!("exited with status {status}"),
            &printed,
        ))),
    }
}

impl ChildOutput {
    fn parse(text: &str) -> Self {
        let mut output = Self { last_stage: "start-up".to_owned(), ..Self::default() };
        let mut printed = Vec::new();
        for line in text.lines() {
            if let Some(stage) = line.strip_prefix(STAGE_MARK) {
                stage.clone_into(&mut output.last_stage);
            } else if let Some(message) = line.strip_prefix(LOG_MARK) {
                output.log.push((output.last_stage.clone(), message.to_owned()));
            } else {
                printed.push(line);
            }
        }
        Self { printed: excerpt(printed), ..output }
    }
}

/// The first few lines as one, if any has text.
pub fn excerpt<'a>(lines: impl IntoIterator<Item = &'a str>) -> Option<String> {
    let lines = lines.into_iter().map(str::trim).filter(|line| !line.is_empty());
    let lines: Vec<String> = lines.take(4).map(|line| line.chars().take(300).collect()).collect();
    (!lines.is_empty()).then(|| lines.join(" | "))
}

/// Keeps the order. The work is mostly waiting for children.
pub fn in_parallel<T: Send>(items: &mut [T], work: impl Fn(&mut T) + Sync) {
    const WORKERS: usize = 8;
    let helpers = items.len().min(WORKERS).saturating_sub(1);
    let waiting = Mutex::new(items.iter_mut());
    let drain = || {
        while let Some(item) = waiting.lock().ok().and_then(|mut waiting| waiting.next()) {
            work(item);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..helpers {
            // Where no thread can be had, this one does it all.
            let _ = std::thread::Builder::new().spawn_scoped(scope, drain);
        }
        drain();
    });
}

fn deadline(usual: Duration) -> Duration {
    let chosen = std::env::var("RDMACTL_LIBRARY_TIMEOUT").ok();
    let chosen = chosen.and_then(|text| {
        text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(&text)).ok()
    });
    chosen.map_or(usual, |chosen| chosen.min(Duration::from_secs(3600)))
}

fn check_file(path: &Path) -> Result<(), LoadError> {
    match fs::metadata(path) {
        Ok(metadata) if metadata.is_file() => trust::check(path).map_err(LoadError::Untrusted),
        Ok(_) => Err(LoadError::Unloadable("it is not a regular file".to_owned())),
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Err(LoadError::NotFound),
        Err(error) => Err(LoadError::Unloadable(Failure::from(error).message)),
    }
}

/// Opens `path`, and gives the name by which our children reach it.
fn by_descriptor(path: &Path) -> Probe<(File, PathBuf)> {
    let open = || -> std::io::Result<_> {
        let file = File::open(path)?;
        let alias = fs::canonicalize("/proc/self")?.join(format!("fd/{}", file.as_raw_fd()));
        Ok((file, alias))
    };
    let opened = open().cannot(format_args!("open {}", path.display()));
    opened.map_or_else(|failure| Probe::Unknown(failure.message), Probe::Works)
}

/// Reads `NAME => PATH (0xADDRESS)` or `PATH (0xADDRESS)`.
fn mapped_object(line: &str) -> Option<(&Path, &Path)> {
    let (object, _) = line.strip_prefix('\t')?.rsplit_once(" (0x")?;
    let (name, path) = object.split_once(" => ").unwrap_or((object, object));
    path.starts_with('/').then(|| (Path::new(name), Path::new(path)))
}

fn preload_refusal(complaints: &str) -> Option<&str> {
    let (_, rest) = complaints.split_once("from LD_PRELOAD cannot be preloaded (")?;
    Some(rest.split_once("): ignored")?.0)
}
