//! A tree of files as a tar, in order of name, owned by root and dated 1970.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tar::{Builder, EntryType, Header};

#[derive(Default)]
pub(super) struct Layer(BTreeMap<PathBuf, Entry>);

struct Entry {
    mode: u32,
    /// `None` for a directory.
    contents: Option<Vec<u8>>,
}

impl Layer {
    pub fn file(&mut self, path: impl AsRef<Path>, contents: impl Into<Vec<u8>>) {
        self.add(path.as_ref(), Entry { mode: 0o644, contents: Some(contents.into()) });
    }

    pub fn program(&mut self, path: impl AsRef<Path>, contents: Vec<u8>) {
        self.add(path.as_ref(), Entry { mode: 0o755, contents: Some(contents) });
    }

    /// A directory that anyone may write in.
    pub fn scratch(&mut self, path: impl AsRef<Path>) {
        self.add(path.as_ref(), Entry { mode: 0o1777, contents: None });
    }

    pub fn pack(self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.write(&mut bytes).map(|()| bytes)
    }

    pub fn write(self, output: impl Write) -> io::Result<()> {
        let mut tar = Builder::new(output);
        for (path, Entry { mode, contents }) in self.0 {
            let mut header = Header::new_ustar();
            header.set_entry_type(if contents.is_some() { EntryType::Regular } else { EntryType::Directory });
            let contents = contents.unwrap_or_default();
            header.set_size(contents.len() as u64);
            header.set_mode(mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(0);
            tar.append_data(&mut header, path, contents.as_slice())?;
        }
        tar.into_inner()?.flush()
    }

    fn add(&mut self, path: &Path, entry: Entry) {
        let path = path.strip_prefix("/").unwrap_or(path);
        for folder in path.ancestors().skip(1).filter(|folder| !folder.as_os_str().is_empty()) {
            self.0.entry(folder.into()).or_insert(Entry { mode: 0o755, contents: None });
        }
        self.0.insert(path.into(), entry);
    }
}
