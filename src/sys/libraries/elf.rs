//! What a library's file tells without being loaded.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use object::read::elf::NativeElfFile;
use object::{Object, ObjectSection};

use crate::sys::Host;

const SIZE_LIMIT: u64 = 512 << 20;

/// A file that cannot be read or parsed gives empty answers. Loading it tells why.
pub struct Elf(Vec<u8>);

impl Elf {
    pub fn read(host: &Host, path: &Path) -> Self {
        Self(host.bytes(path, SIZE_LIMIT).ok().unwrap_or_default())
    }

    fn parsed(&self) -> Option<NativeElfFile<'_>> {
        NativeElfFile::parse(self.0.as_slice()).ok()
    }

    pub fn soname(&self) -> Option<String> {
        let file = self.parsed()?;
        let table = file.elf_section_table().dynamic_table(file.endian(), file.data()).ok()?;
        let entry = table.iter().find(|entry| entry.tag == object::elf::DT_SONAME)?;
        Some(String::from_utf8_lossy(table.string(entry).ok()?).into_owned())
    }

    /// The symbol versions that it defines, such as `FABRIC_1.7`.
    pub fn symbol_versions(&self) -> Vec<String> {
        let read = || {
            let file = self.parsed()?;
            let (sections, endian, data) = (file.elf_section_table(), file.endian(), file.data());
            let (mut definitions, link) = sections.gnu_verdef(endian, data).ok()??;
            let strings = sections.strings(endian, data, link).ok()?;
            let mut names = Vec::new();
            // The first definition is the file's own name.
            definitions.next().ok()?;
            while let Some((_, mut details)) = definitions.next().ok()? {
                let name = details.next().ok()??.name(endian, strings).ok()?;
                names.push(String::from_utf8_lossy(name).into_owned());
            }
            Some(names)
        };
        read().unwrap_or_default()
    }

    /// The paths that are compiled into it and end in `ending`. No call gives them.
    pub fn paths_ending(&self, ending: &str) -> Vec<PathBuf> {
        let constants = self.parsed().and_then(|file| file.section_by_name(".rodata")?.data().ok());
        paths_ending(constants.unwrap_or(&self.0), ending)
    }
}

fn paths_ending(bytes: &[u8], ending: &str) -> Vec<PathBuf> {
    let needle = [ending.as_bytes(), b"\0"].concat();
    let mut paths = Vec::new();
    let mut rest = bytes;
    while let Some((through, after)) =
        find(rest, &needle).and_then(|place| rest.split_at_checked(place + ending.len()))
    {
        let string = through.rsplit(u8::is_ascii_control).next().unwrap_or_default();
        let text = str::from_utf8(string).unwrap_or_default();
        if text.starts_with('/') || text.starts_with("../") {
            paths.push(text.into());
        }
        rest = after;
    }
    paths
}

fn find(bytes: &[u8], needle: &[u8]) -> Option<usize> {
    // SAFETY: memmem reads only within the two slices, whose lengths it is given.
    let found = unsafe {
        nix::libc::memmem(bytes.as_ptr().cast(), bytes.len(), needle.as_ptr().cast(), needle.len())
    };
    (!found.is_null()).then(|| found.addr() - bytes.as_ptr().addr())
}

/// Whether the file is for another architecture or word size, so that the loader skips it.
pub fn is_foreign(host: &Host, path: &Path) -> bool {
    fn architecture(path: &Path) -> Option<[u8; 4]> {
        let mut header = [0; 20];
        // Opening a pipe would block.
        path.is_file().then(|| File::open(path).ok())??.read_exact(&mut header).ok()?;
        match header {
            [0x7f, b'E', b'L', b'F', class, order, .., low, high] => {
                Some([class, order, low, high])
            }
            _ => None,
        }
    }
    static OURS: LazyLock<Option<[u8; 4]>> =
        LazyLock::new(|| architecture(Path::new("/proc/self/exe")));
    let theirs = host.locate(path).ok().and_then(|path| architecture(&path));
    theirs.zip(*OURS).is_some_and(|(theirs, ours)| theirs != ours)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_whole_paths_and_no_prose() {
        let bytes = b"see /a/x.conf\0/opt/my prefix/x.conf\0\0\0/b/x.conf.d\0../etc/x.conf\0";
        let wanted = ["/opt/my prefix/x.conf", "../etc/x.conf"].map(PathBuf::from);
        assert_eq!(paths_ending(bytes, "/x.conf"), wanted);
    }

    #[test]
    fn reads_the_name_and_versions_of_the_c_library() {
        let host = Host::live();
        let libc = Elf::read(&host, &super::super::loader::cached(&host, "libc.so.6").unwrap());
        assert_eq!(libc.soname().unwrap(), "libc.so.6");
        assert!(libc.symbol_versions().contains(&"GLIBC_2.17".to_owned()));
        assert!(!libc.symbol_versions().contains(&"libc.so.6".to_owned()));
    }
}
