//! The file: the line `flotilla backup FORMAT`, and then one gzip stream of records.
//!
//! A record is a length of four bytes and a protobuf message. The first has the header as JSON, and the last has the
//! SHA-256 of all before it. Every later release must read every earlier format.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use flate2::Compression;
use flate2::bufread::GzDecoder;
use flate2::write::GzEncoder;
use prost::Message;
use sha2::{Digest, Sha256};

use super::header::Header;
use super::store::Store;
use crate::{encryption, files};

const MAGIC: &str = "flotilla backup ";
const FORMAT: u32 = 1;
/// Far above etcd's limit on a request.
const LONGEST_RECORD: u32 = 64 << 20;
/// The largest database that etcd supports.
const MOST_BYTES: u64 = 8 << 30;
const CUT_SHORT: &str = "it is cut short; copy it again, or use another backup";
const DAMAGED: &str = "it is damaged; copy it again, or use another backup";

/// One of etcd's keys.
#[derive(Clone, PartialEq, Message)]
#[prost(skip_debug)]
pub struct Entry {
    /// Without the prefix.
    #[prost(bytes = "vec", tag = "1")]
    pub key: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    pub value: Vec<u8>,
    /// Of its last change.
    #[prost(int64, tag = "3")]
    pub revision: i64,
    /// What was left of its lease; 0 if it had none.
    #[prost(int64, tag = "4")]
    pub seconds_left: i64,
}

/// Exactly one field is set.
#[derive(Message)]
#[prost(skip_debug)]
pub(super) struct Record {
    #[prost(string, optional, tag = "1")]
    pub header: Option<String>,
    #[prost(message, optional, tag = "2")]
    pub plane: Option<Entry>,
    /// Of the simulated members of `up`.
    #[prost(message, optional, tag = "3")]
    pub members: Option<Entry>,
    #[prost(bytes = "vec", optional, tag = "4")]
    pub checksum: Option<Vec<u8>>,
}

/// A file that has been verified, in memory.
pub struct Backup {
    pub header: Header,
    pub plane: Vec<Entry>,
    pub members: Vec<Entry>,
}

/// What [`write`] has written.
#[derive(Debug)]
pub struct Summary {
    /// Of the control plane.
    pub objects: usize,
    pub bytes: u64,
}

/// Copies the stores into a private file, which becomes `path` once it has been read back.
pub async fn write(path: &Path, header: &Header, plane: &Store, members: Option<&Store>) -> Result<Summary> {
    header.check()?;
    let cannot = |error: io::Error| anyhow!("cannot write {}: {}", path.display(), error.kind());
    let file = files::begin(path).map_err(cannot)?;
    let mut writer = Writer::begin(BufWriter::new(file.as_file()), header).map_err(cannot)?;
    // The members come first, so that they hold nothing newer than the control plane knows.
    if let Some(members) = members {
        members.dump(|entry| writer.add(&Record { members: Some(entry), ..Record::default() }).map_err(cannot)).await?;
    }
    plane.dump(|entry| writer.add(&Record { plane: Some(entry), ..Record::default() }).map_err(cannot)).await?;
    writer.end().and_then(|mut rest| rest.flush()).and_then(|()| file.as_file().sync_all()).map_err(cannot)?;

    let mut objects = 0;
    let verified = scan(BufReader::new(file.reopen()?), |record| objects += usize::from(record.plane.is_some()));
    verified.context("the backup could not be restored, so it was not kept")?;
    let bytes = file.as_file().metadata()?.len();
    files::finish(file, path).map_err(cannot)?;
    Ok(Summary { objects, bytes })
}

impl Backup {
    pub fn open(path: &Path) -> Result<Self> {
        let read = || Self::read(BufReader::new(File::open(path)?));
        read().with_context(|| format!("cannot use {}", path.display()))
    }

    pub fn read(source: impl BufRead) -> Result<Self> {
        let (mut plane, mut members) = (Vec::new(), Vec::new());
        let header = scan(source, |record| {
            plane.extend(record.plane);
            members.extend(record.members);
        })?;
        Ok(Self { header, plane, members })
    }
}

pub(super) struct Writer<W: Write>(GzEncoder<W>, Sha256);

impl<W: Write> Writer<W> {
    pub fn begin(mut sink: W, header: &Header) -> io::Result<Self> {
        writeln!(sink, "{MAGIC}{FORMAT}")?;
        let mut writer = Self(GzEncoder::new(sink, Compression::fast()), Sha256::new());
        writer.add(&Record { header: Some(serde_json::to_string(header)?), ..Record::default() })?;
        Ok(writer)
    }

    pub fn add(&mut self, record: &Record) -> io::Result<()> {
        let bytes = record.encode_to_vec();
        self.1.update(&bytes);
        self.0.write_all(&u32::try_from(bytes.len()).map_err(io::Error::other)?.to_be_bytes())?;
        self.0.write_all(&bytes)
    }

    pub fn end(mut self) -> io::Result<W> {
        self.add(&Record { checksum: Some(self.1.clone().finalize().to_vec()), ..Record::default() })?;
        self.0.finish()
    }
}

/// Shows each record to `visit`, which may rely on none of them unless this succeeds.
fn scan(mut source: impl BufRead, mut visit: impl FnMut(Record)) -> Result<Header> {
    check_format(&mut source)?;
    let (mut stream, mut sum, mut total) = (GzDecoder::new(source), Sha256::new(), 0);
    let (mut header, mut has_objects, mut needed) = (None, false, BTreeSet::new());
    loop {
        let bytes = next(&mut stream)?;
        total += bytes.len() as u64;
        ensure!(total <= MOST_BYTES, "it holds more than {} GiB, which is the limit", MOST_BYTES >> 30);
        let mut record = Record::decode(&bytes[..]).ok().context(DAMAGED)?;
        if let Some(checksum) = &record.checksum {
            ensure!(checksum[..] == sum.finalize()[..], DAMAGED);
            break;
        }
        sum.update(&bytes);
        header = header.or(record.header.take());
        has_objects |= record.plane.is_some();
        needed.extend(record.plane.as_ref().and_then(|entry| encryption::key_of(&entry.value)));
        visit(record);
    }
    ensure!(stream.read(&mut [0]).map_err(unreadable)? == 0 && stream.into_inner().fill_buf()?.is_empty(), DAMAGED);

    // The parser's own error might quote a key.
    let header: Header = header.and_then(|text| serde_json::from_str(&text).ok()).context(DAMAGED)?;
    header.check()?;
    ensure!(has_objects, "the control plane has no objects in etcd");
    let held = header.encryption_key()?.map(|key| key.name());
    match needed.iter().find(|name| !header.own_encryption && held.as_ref() != Some(name)) {
        Some(name) => bail!("Secrets are encrypted with the key {name}, which is not among the control plane's keys"),
        None => Ok(header),
    }
}

fn check_format(source: &mut impl BufRead) -> Result<()> {
    let mut line = Vec::new();
    source.take(32).read_until(b'\n', &mut line)?;
    let number = str::from_utf8(&line).ok().and_then(|line| line.strip_prefix(MAGIC)?.strip_suffix('\n')?.parse().ok());
    match number {
        Some(FORMAT) => Ok(()),
        Some(later @ 2..) => bail!("a later release wrote it, in format {later}; upgrade flotilla"),
        _ => bail!("it was not made by `flotilla backup`"),
    }
}

fn next(stream: &mut impl Read) -> Result<Vec<u8>> {
    let mut length = [0; 4];
    stream.read_exact(&mut length).map_err(unreadable)?;
    let length = u32::from_be_bytes(length);
    ensure!(length <= LONGEST_RECORD, DAMAGED);
    let mut bytes = vec![0; length as usize];
    stream.read_exact(&mut bytes).map_err(unreadable)?;
    Ok(bytes)
}

fn unreadable(error: io::Error) -> anyhow::Error {
    match error.kind() {
        ErrorKind::UnexpectedEof => anyhow!(CUT_SHORT),
        ErrorKind::InvalidInput | ErrorKind::InvalidData => anyhow!(DAMAGED),
        _ => error.into(),
    }
}
