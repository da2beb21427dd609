//! The loader and the shared libraries that this process runs on.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::CStr;
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use elf::abi::{DT_NEEDED, DT_SONAME, PT_INTERP, SHT_DYNAMIC};
use elf::endian::AnyEndian;

type Elf<'a> = elf::ElfBytes<'a, AnyEndian>;

/// Before 2.34, glibc loads these only when it first looks a name up.
const RESOLVER: [&str; 3] = ["libnss_files.so.2", "libnss_dns.so.2", "libresolv.so.2"];

/// Empty for a static binary.
#[derive(Default)]
pub(super) struct Libraries {
    /// Each file's path in the image, and on this machine.
    pub files: BTreeMap<PathBuf, PathBuf>,
    /// Where the libraries lie in the image.
    pub folder: Option<PathBuf>,
}

impl Libraries {
    /// `binary` must be the running one: the loader has already searched for its libraries, and we look at what it
    /// found. That needs no `ldd`, and leaves out whatever was preloaded.
    pub fn of(binary: &[u8]) -> Result<Self> {
        let Some(loader) = interpreter(binary)? else { return Ok(Self::default()) };
        let real = fs::canonicalize(&loader).with_context(|| format!("cannot find {}", loader.display()))?;
        let folder = real.parent().unwrap_or(&real).to_owned();
        let loaded = loaded()?;

        let mut files = BTreeMap::from([(loader, real.clone())]);
        let (mut wanted, mut seen) = (dynamic_names(binary, DT_NEEDED)?, BTreeSet::new());
        wanted.extend(RESOLVER.into_iter().filter(|name| folder.join(name).exists()).map(String::from));
        while let Some(name) = wanted.pop() {
            if !seen.insert(name.clone()) {
                continue;
            }
            let found = loaded.get(&name).cloned().unwrap_or_else(|| folder.join(&name));
            let bytes = fs::read(&found).with_context(|| format!("cannot read {}", found.display()))?;
            wanted.extend(dynamic_names(&bytes, DT_NEEDED)?);
            if fs::canonicalize(&found)? != real {
                files.insert(folder.join(name), found);
            }
        }
        Ok(Self { files, folder: Some(folder) })
    }
}

/// The libraries in this process, by the names under which others ask for them.
fn loaded() -> Result<BTreeMap<String, PathBuf>> {
    let maps = String::from_utf8_lossy(&fs::read("/proc/self/maps")?).into_owned();
    let paths: BTreeSet<_> = maps.lines().filter_map(|line| Some(line.split_at(line.find('/')?).1)).collect();
    let named =
        |path: &str| Some((dynamic_names(&fs::read(path).ok()?, DT_SONAME).ok()?.pop()?, Path::new(path).into()));
    Ok(paths.into_iter().filter(|path| path.contains(".so")).filter_map(named).collect())
}

fn interpreter(bytes: &[u8]) -> Result<Option<PathBuf>> {
    let elf = Elf::minimal_parse(bytes)?;
    let Some(segment) = elf.segments().into_iter().flatten().find(|segment| segment.p_type == PT_INTERP) else {
        return Ok(None);
    };
    Ok(Some(CStr::from_bytes_until_nul(elf.segment_data(&segment)?)?.to_str()?.into()))
}

/// The strings of the dynamic section's entries of one kind.
fn dynamic_names(bytes: &[u8], tag: i64) -> Result<Vec<String>> {
    let elf = Elf::minimal_parse(bytes)?;
    let sections = elf.section_headers().context("a file has been stripped of its section headers")?;
    let Some(dynamic) = sections.iter().find(|section| section.sh_type == SHT_DYNAMIC) else { return Ok(Vec::new()) };
    let strings = elf.section_data_as_strtab(&sections.get(dynamic.sh_link.try_into()?)?)?;
    let entries = elf.dynamic()?.into_iter().flatten().filter(|entry| entry.d_tag == tag);
    entries.map(|entry| Ok(strings.get(entry.d_val().try_into()?)?.to_owned())).collect()
}
