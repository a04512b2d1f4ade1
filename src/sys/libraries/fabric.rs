//! Asking a libfabric for its version, its providers and its settings.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use serde::{Deserialize, Serialize};

use super::child::{self, Loaded, string};
use super::library::{LONG_DEADLINE, SHORT_DEADLINE, run_with_all};
use super::{Library, LoadError, Probe};
use crate::sys::Host;
use crate::sys::child::Task;

pub const PROVIDER_PATH: &str = "FI_PROVIDER_PATH";
const REQUIRED: [&str; 6] =
    ["fi_version", "fi_fabric", "fi_freeinfo", "fi_getinfo", "fi_strerror", "fi_dupinfo"];
/// Asking for the library's own version would skip providers built against an older one.
const API_1_5: u32 = 0x1_0005;
const FI_TYPE_VERSION: c_int = 18;
const FI_PROV_ATTR_ONLY: u64 = 1 << 54;
const FI_ENODATA: c_int = 61;
/// `FI_SOCKADDR`, `FI_SOCKADDR_IN` and `FI_SOCKADDR_IN6`.
const IP_ADDRESS_FORMATS: [u32; 3] = [1, 2, 3];
const LIST_LIMIT: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Identity {
    /// With any vendor's suffix, as in `2.4.0amzn5.0`.
    pub version: String,
    pub loaded_from: PathBuf,
    pub printed: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Providers {
    /// Those that started. Some do so only when their driver is loaded.
    pub registered: BTreeSet<String>,
    /// The domains of those that work. A layered one is named like `tcp;ofi_rxm`.
    pub usable: BTreeMap<String, BTreeSet<String>>,
    /// Those of them that peers can reach by an IP address.
    pub addressed_by_ip: BTreeSet<String>,
    /// What `fi_getinfo` said, if it failed for another reason than finding nothing.
    pub error: Option<String>,
    /// The `FI_*` names that it and its providers define.
    pub settings: BTreeSet<String>,
    /// Of those that are not text.
    pub setting_types: BTreeMap<String, SettingType>,
}

impl Providers {
    /// Whether all that started only work on top of another, as hooks and `ofi_rxm` do.
    pub fn has_no_core(&self) -> bool {
        self.registered
            .iter()
            .all(|own| own.starts_with("ofi_") || own.starts_with("off_") || own == "lnx")
    }
}

/// `enum fi_param_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::FromRepr)]
#[serde(rename_all = "snake_case")]
#[repr(i32)]
pub enum SettingType {
    Int = 1,
    Bool = 2,
    SizeT = 3,
}

pub fn identify(library: &Library) -> Probe<Identity> {
    inspect(library, false, None).map(|(identity, _)| identity)
}

/// Also initialises the library and its providers, which takes far longer.
/// `provider_path` beats the `FI_PROVIDER_PATH` of its libfabric.conf.
pub fn list_providers(
    library: &Library,
    provider_path: Option<&str>,
) -> Probe<(Identity, Providers)> {
    inspect(library, true, provider_path)
}

fn inspect(
    library: &Library,
    with_providers: bool,
    provider_path: Option<&str>,
) -> Probe<(Identity, Providers)> {
    let provider_path = provider_path.map(str::to_owned);
    let task = Inspect { request: library.request.clone(), with_providers, provider_path };
    let limit = if with_providers { LONG_DEADLINE } else { SHORT_DEADLINE };
    library.run(&task, limit).map(|((identity, providers), output)| {
        (Identity { printed: output.printed, ..identity }, providers)
    })
}

/// Loads the copies into one process, in this order.
pub fn load_together(host: &Host, paths: &[PathBuf]) -> Probe<()> {
    let mut libraries = Vec::new();
    for path in paths {
        match Library::find(host, path) {
            Probe::Works(library) => libraries.push(library),
            failed => return failed.map(drop),
        }
    }
    run_with_all(&libraries, &LoadTogether(paths.to_vec()), LONG_DEADLINE).map(drop)
}

#[derive(Serialize, Deserialize)]
pub(super) struct Inspect {
    request: PathBuf,
    with_providers: bool,
    provider_path: Option<String>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct LoadTogether(Vec<PathBuf>);

/// The PSM libraries would take over the crash signals, and write backtraces to files.
fn without_backtraces() -> Vec<(String, String)> {
    ["IPATH_NO_BACKTRACE", "HFI_NO_BACKTRACE"].map(|name| (name.into(), "1".into())).into()
}

impl Task for Inspect {
    const NAME: &'static str = "libfabric";
    type Reply = Result<(Identity, Providers), LoadError>;

    fn perform(self) -> Self::Reply {
        child::forbid_loading_modules();
        let (library, identity) = open(&self.request)?;
        let providers = self.with_providers.then(|| providers(&library)).transpose()?;
        Ok((identity, providers.unwrap_or_default()))
    }

    fn environment(&self) -> Vec<(String, String)> {
        let path = self.provider_path.clone().map(|own| (PROVIDER_PATH.to_owned(), own));
        without_backtraces().into_iter().chain(path).collect()
    }
}

impl Task for LoadTogether {
    const NAME: &'static str = "libfabric-together";
    type Reply = Result<(), LoadError>;

    fn perform(self) -> Self::Reply {
        child::forbid_loading_modules();
        self.0.iter().try_for_each(|path| open(path).map(drop))
    }

    fn environment(&self) -> Vec<(String, String)> {
        without_backtraces()
    }
}

fn open(request: &Path) -> Result<(Loaded, Identity), LoadError> {
    type ToString = unsafe extern "C" fn(*const c_void, c_int) -> *const c_char;
    let library = Loaded::open(request, &REQUIRED)?;
    // SAFETY: the types are those of rdma/fabric.h. For FI_TYPE_VERSION, fi_tostr wants any
    // pointer but null, and gives a string or null.
    let (number, text) = unsafe {
        let number = library.function::<unsafe extern "C" fn() -> u32>("fi_version")?();
        let to_string = library.function::<ToString>("fi_tostr").ok();
        (
            number,
            to_string.and_then(|call| string(call((&raw const number).cast(), FI_TYPE_VERSION))),
        )
    };
    let text = text.map(|text| text.trim().to_owned());
    let version = text
        .filter(|text| text.starts_with(|first: char| first.is_ascii_digit()) && text.contains('.'))
        .unwrap_or_else(|| format!("{}.{}", number >> 16, number & 0xffff));
    let identity = Identity { version, loaded_from: library.origin("fi_version")?, printed: None };
    Ok((library, identity))
}

/// The start of `fi_info`, which has not moved since 1.0. The library allocates it.
#[repr(C)]
struct Info {
    next: *const Info,
    capabilities_and_mode: [u64; 2],
    address_format: u32,
    addresses_and_other_attributes: [usize; 8],
    domain: *const DomainAttributes,
    fabric: *const FabricAttributes,
}

#[repr(C)]
struct DomainAttributes {
    domain: *const c_void,
    name: *const c_char,
}

#[repr(C)]
struct FabricAttributes {
    fabric: *const c_void,
    name: *const c_char,
    provider: *const c_char,
}

#[repr(C)]
struct Parameter {
    name: *const c_char,
    kind: c_int,
    help: *const c_char,
    value: *const c_char,
}

fn providers(library: &Loaded) -> Result<Providers, LoadError> {
    let mut providers = Providers::default();
    for flags in [FI_PROV_ATTR_ONLY, 0] {
        let (status, offers) = offers(library, flags)?;
        for Offer { provider, domain, is_addressed_by_ip } in offers {
            if flags == FI_PROV_ATTR_ONLY {
                providers.registered.insert(provider);
            } else {
                providers.addressed_by_ip.extend(is_addressed_by_ip.then(|| provider.clone()));
                providers.usable.entry(provider).or_default().extend(domain);
            }
        }
        if status != 0 && status != -FI_ENODATA {
            type Explain = unsafe extern "C" fn(c_int) -> *const c_char;
            // SAFETY: the type is that of rdma/fi_errno.h, and it gives a static string.
            let text = unsafe {
                string(library.function::<Explain>("fi_strerror")?(status.wrapping_neg()))
            };
            providers.error = Some(format!("{} ({status})", text.unwrap_or_default()));
        }
    }
    for (name, kind) in settings(library).unwrap_or_default() {
        providers.setting_types.extend(SettingType::from_repr(kind).map(|own| (name.clone(), own)));
        providers.settings.insert(name);
    }
    Ok(providers)
}

struct Offer {
    provider: String,
    domain: Option<String>,
    is_addressed_by_ip: bool,
}

fn offers(library: &Loaded, flags: u64) -> Result<(c_int, Vec<Offer>), LoadError> {
    type Text = *const c_char;
    type GetInfo = unsafe extern "C" fn(u32, Text, Text, u64, *const Info, *mut *mut Info) -> c_int;
    let mut offers = Vec::new();
    let mut list = null_mut();
    // SAFETY: the types are those of rdma/fabric.h. Null hints need no layout. After a success
    // the list is valid until it is freed, and each pointer in it is checked for null.
    unsafe {
        let get_info = library.function::<GetInfo>("fi_getinfo")?;
        let status = get_info(API_1_5, null(), null(), flags, null(), &raw mut list);
        if status == 0 {
            for info in
                std::iter::successors(list.as_ref(), |info| info.next.as_ref()).take(LIST_LIMIT)
            {
                let provider = info.fabric.as_ref().and_then(|fabric| string(fabric.provider));
                let domain = info.domain.as_ref().and_then(|domain| string(domain.name));
                let is_addressed_by_ip = IP_ADDRESS_FORMATS.contains(&info.address_format);
                offers.extend(provider.map(|provider| Offer {
                    provider,
                    domain,
                    is_addressed_by_ip,
                }));
            }
            library.function::<unsafe extern "C" fn(*mut Info)>("fi_freeinfo")?(list);
        }
        Ok((status, offers))
    }
}

fn settings(library: &Loaded) -> Option<Vec<(String, c_int)>> {
    type GetParameters = unsafe extern "C" fn(*mut *mut Parameter, *mut c_int) -> c_int;
    let (mut list, mut count) = (null_mut(), 0);
    // SAFETY: the type is that of rdma/fabric.h. After a success the list holds `count` items.
    unsafe {
        let status =
            library.function::<GetParameters>("fi_getparams").ok()?(&raw mut list, &raw mut count);
        if status != 0 || list.is_null() {
            return None;
        }
        let parameters = std::slice::from_raw_parts(list, count.try_into().ok()?);
        Some(parameters.iter().filter_map(|own| Some((string(own.name)?, own.kind))).collect())
    }
}

#[test]
fn matches_the_real_header() {
    use crate::sys::headers::{offsets, require};
    let claims = [
        offsets!(Info = "struct fi_info" { next: next, address_format: addr_format, domain: domain_attr, fabric: fabric_attr }),
        offsets!(DomainAttributes = "struct fi_domain_attr" { name: name }),
        offsets!(FabricAttributes = "struct fi_fabric_attr" { provider: prov_name }),
        offsets!(Parameter = "struct fi_param" { name: name, kind: type }),
        vec![
            format!("sizeof(struct fi_param) == {}", size_of::<Parameter>()),
            format!("FI_PARAM_INT == {}", SettingType::Int as i32),
            format!("FI_PARAM_BOOL == {}", SettingType::Bool as i32),
            format!("FI_PARAM_SIZE_T == {}", SettingType::SizeT as i32),
            format!("FI_TYPE_VERSION == {FI_TYPE_VERSION}"),
            format!("FI_PROV_ATTR_ONLY == {FI_PROV_ATTR_ONLY}ull"),
        ],
    ];
    require("rdma/fabric.h", &claims.concat());
}
