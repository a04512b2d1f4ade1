//! The format of glibc's `/etc/ld.so.cache`. Pure.

use std::ffi::{CStr, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER_SIZE: usize = 48;
const ENTRY_SIZE: usize = 24;
/// Until glibc 2.32, a table in this older format came first.
const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const OLD_HEADER_SIZE: usize = 16;
const OLD_ENTRY_SIZE: usize = 12;
const PATH_LIMIT: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry<'a> {
    pub soname: &'a OsStr,
    pub path: &'a Path,
    /// It lies in a `glibc-hwcaps` folder or the like, and counts only on some processors.
    pub for_some_processors: bool,
}

/// The entries, of all architectures. Those of one soname are in the order that the loader tries.
pub fn parse(bytes: &[u8]) -> Option<Vec<Entry<'_>>> {
    let cache = if bytes.starts_with(OLD_MAGIC) {
        let old_table = number(bytes, 12)?.checked_mul(OLD_ENTRY_SIZE)?;
        bytes.get(old_table.checked_add(OLD_HEADER_SIZE)?.checked_next_multiple_of(8)?..)?
    } else {
        bytes
    };
    if !cache.starts_with(MAGIC) {
        return None;
    }
    let table_size = number(cache, MAGIC.len())?.checked_mul(ENTRY_SIZE)?;
    let table = cache.get(HEADER_SIZE..)?.get(..table_size)?;
    let entries = table.chunks_exact(ENTRY_SIZE).map(|entry| {
        Some(Entry {
            soname: string(cache, number(entry, 4)?)?,
            path: Path::new(string(cache, number(entry, 8)?)?),
            for_some_processors: entry.get(16..)? != [0; 8],
        })
    });
    entries.collect()
}

fn number(bytes: &[u8], offset: usize) -> Option<usize> {
    u32::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?).try_into().ok()
}

fn string(bytes: &[u8], offset: usize) -> Option<&OsStr> {
    let rest = bytes.get(offset..)?;
    let text = CStr::from_bytes_until_nul(rest.get(..PATH_LIMIT).unwrap_or(rest)).ok()?;
    Some(OsStr::from_bytes(text.to_bytes()))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn one_entry() -> Vec<u8> {
        let mut bytes = [MAGIC, &1_u32.to_ne_bytes(), &[0; 24]].concat();
        // Flags, soname, path, an unused word, and the processor's capabilities.
        bytes.extend([0x303_u32, 77, 72, 0, 0, 1 << 30].iter().flat_map(|word| word.to_ne_bytes()));
        bytes.extend(b"/lib/libz.so.1\0");
        bytes
    }

    #[test]
    fn reads_this_hosts_cache_as_ldconfig_does() {
        let listing = crate::sys::process::run("ldconfig", &["-p"], Duration::from_secs(60));
        let listing = listing.unwrap();
        let wanted: Vec<_> = listing
            .lines()
            .filter_map(|line| line.split_whitespace().next().zip(line.split(" => ").nth(1)))
            .collect();
        let bytes = std::fs::read("/etc/ld.so.cache").unwrap();
        let entries = parse(&bytes).unwrap();
        let found: Vec<_> = entries
            .iter()
            .map(|entry| (entry.soname.to_str().unwrap(), entry.path.to_str().unwrap()))
            .collect();
        assert!(!found.is_empty());
        assert_eq!(found, wanted);
    }

    #[test]
    fn skips_the_table_of_the_old_format() {
        let bytes = [OLD_MAGIC, &[0], &1_u32.to_ne_bytes(), &[0; 16], &one_entry()].concat();
        let entry = Entry {
            soname: "libz.so.1".as_ref(),
            path: "/lib/libz.so.1".as_ref(),
            for_some_processors: true,
        };
        assert_eq!(parse(&bytes), Some(vec![entry]));
    }

    #[test]
    fn refuses_a_cache_that_is_cut_short() {
        let bytes = one_entry();
        assert!((0..bytes.len()).all(|length| parse(&bytes[..length]).is_none()));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(4), ..Default::default() })]

        #[test]
        fn damage_never_gives_more_than_the_file_holds(place in 0_usize..87, byte: u8) {
            let mut bytes = one_entry();
            bytes[place] = byte;
            prop_assert!(parse(&bytes).is_none_or(|entries| entries.len() <= 1));
        }
    }
}
