//! Loading liburma and its providers, and asking it for its devices.

use std::collections::BTreeMap;
use std::ffi::{c_char, c_int, c_void};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::child::{self, Loaded, string};
use super::library::{ChildOutput, LONG_DEADLINE, excerpt};
use super::{Library, LoadError, Probe};
use crate::sys::child::Task;

/// What applications call: for devices, EIDs, contexts, completion queues (jfc) and their events
/// (jfce), receive queues (jfr), jetties and memory segments.
const REQUIRED: [&str; 31] = [
    "urma_init",
    "urma_uninit",
    "urma_get_device_list",
    "urma_free_device_list",
    "urma_get_device_by_name",
    "urma_query_device",
    "urma_get_eid_list",
    "urma_free_eid_list",
    "urma_create_context",
    "urma_delete_context",
    "urma_create_jfc",
    "urma_delete_jfc",
    "urma_poll_jfc",
    "urma_rearm_jfc",
    "urma_wait_jfc",
    "urma_ack_jfc",
    "urma_create_jfce",
    "urma_delete_jfce",
    "urma_create_jfr",
    "urma_delete_jfr",
    "urma_create_jetty",
    "urma_delete_jetty",
    "urma_modify_jetty",
    "urma_import_jetty",
    "urma_unimport_jetty",
    "urma_post_jetty_send_wr",
    "urma_post_jetty_recv_wr",
    "urma_register_seg",
    "urma_unregister_seg",
    "urma_import_seg",
    "urma_unimport_seg",
];
const ALREADY_INITIALISED: c_int = 17;
const LOG_LEVEL_ERROR: c_int = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Report {
    pub loaded_from: PathBuf,
    /// The provider files that do not load.
    pub broken_providers: BTreeMap<PathBuf, LoadError>,
    /// The status of a failed `urma_init`, and what it logged.
    pub init_failure: Option<String>,
    /// The devices that it lists.
    pub devices: BTreeMap<String, ListedDevice>,
    pub printed: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ListedDevice {
    /// The status of a failed `urma_query_device`, and what it logged.
    pub query_failure: Option<String>,
}

pub fn inspect(library: &mut Library, providers: Vec<PathBuf>) -> Probe<Report> {
    library.steered_by(&own_provider_folder(&library.path));
    providers.iter().for_each(|provider| library.steered_by(provider));
    let task = Inspect { request: library.request.clone(), providers };
    library.run(&task, LONG_DEADLINE).map(|(mut report, output)| {
        explain(&mut report.init_failure, "urma_init", &output);
        for (name, device) in &mut report.devices {
            explain(&mut device.query_failure, &query_stage(name), &output);
        }
        Report { printed: output.printed, ..report }
    })
}

/// The only folder from which liburma loads providers by itself.
pub fn own_provider_folder(library: &Path) -> PathBuf {
    library.with_file_name("urma")
}

fn explain(failure: &mut Option<String>, stage: &str, output: &ChildOutput) {
    let lines = output.log.iter().filter(|(during, _)| during == stage);
    if let Some((failure, log)) = failure.as_mut().zip(excerpt(lines.map(|(_, line)| &**line))) {
        *failure = format!("{failure}: {log}");
    }
}

fn query_stage(device: &str) -> String {
    format!("urma_query_device on {}", device.escape_debug())
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inspect {
    request: PathBuf,
    providers: Vec<PathBuf>,
}

extern "C" fn log(level: c_int, message: *const c_char) {
    // SAFETY: liburma passes a string that lives until we return.
    let message = unsafe { string(message) }.unwrap_or_default();
    if level <= LOG_LEVEL_ERROR {
        child::log(without_heading(&message));
    }
}

/// A heading such as `[URMA][liburma][thread_id=7][-][function[Line=9]]` differs on each run.
fn without_heading(mut message: &str) -> &str {
    while message.starts_with(['[', ']'])
        && let Some((_, rest)) = message.split_once(']')
    {
        message = rest;
    }
    message
}

impl Task for Inspect {
    const NAME: &'static str = "urma";
    type Reply = Result<Report, LoadError>;

    fn perform(self) -> Self::Reply {
        type RegisterLog = unsafe extern "C" fn(extern "C" fn(c_int, *const c_char)) -> c_int;
        type Init = unsafe extern "C" fn(*mut c_void) -> c_int;
        let library = Loaded::open(&self.request, &REQUIRED)?;
        let mut report = Report { loaded_from: library.origin("urma_init")?, ..Report::default() };
        // SAFETY: the type is that of urma_api.h. Without a callback, reasons go to syslog.
        unsafe {
            library.function::<RegisterLog>("urma_register_log_func").map(|call| call(log)).ok()
        };
        for provider in self.providers {
            if let Err(trouble) = Loaded::open(&provider, &[]) {
                report.broken_providers.insert(provider, trouble);
            }
        }
        // SAFETY: the type is that of urma_api.h. The attributes are a token and an id, both zero.
        match unsafe { library.function::<Init>("urma_init")?([0_u64; 2].as_mut_ptr().cast()) } {
            0 | ALREADY_INITIALISED => report.devices = devices(&library)?,
            // Listing devices now would spin on a lock that was never set up.
            status => report.init_failure = Some(format!("status {status:#x}")),
        }
        Ok(report)
    }
}

fn devices(library: &Loaded) -> Result<BTreeMap<String, ListedDevice>, LoadError> {
    /// The start of `urma_device_t`.
    type Device = *mut [u8; 64];
    type List = unsafe extern "C" fn(*mut c_int) -> *mut Device;
    type Query = unsafe extern "C" fn(Device, *mut c_void) -> c_int;
    let mut devices = BTreeMap::new();
    // `urma_device_attr_t` grows without a new soname; it was 496 bytes when last seen.
    let mut attributes = vec![0_u64; 8192];
    let mut count = 0;
    // SAFETY: the types are those of urma_api.h. A list that is not null holds `count` devices,
    // each of which starts with its name.
    unsafe {
        let list = library.function::<List>("urma_get_device_list")?(&raw mut count);
        if list.is_null() {
            return Ok(devices);
        }
        let query = library.symbol::<Query>("urma_query_device")?;
        for &device in std::slice::from_raw_parts(list, count.try_into().unwrap_or(0)) {
            let Some(name) = device.as_ref() else { continue };
            let name = name.split(|&byte| byte == 0).next().unwrap_or_default();
            let name = String::from_utf8_lossy(name).into_owned();
            child::stage(&query_stage(&name));
            let status = query(device, attributes.as_mut_ptr().cast());
            let query_failure = (status != 0).then(|| format!("status {status:#x}"));
            devices.insert(name, ListedDevice { query_failure });
        }
        library.function::<unsafe extern "C" fn(*mut Device)>("urma_free_device_list")?(list);
    }
    Ok(devices)
}
