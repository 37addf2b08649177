//! The catalog as rows of the index: one for each run of entries, the manifest, and a digest of them all.
//!
//! sled answers some damage by silently dropping updates, which the digest catches. Falling back to an earlier
//! checkpoint as a whole is harmless, since the segments repeat everything after it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::disk::{Index, Row};
use crate::frame::{self, VERSION};
use crate::runs::{Run, Runs};

const RUN: u8 = b'e';
const MANIFEST: u8 = b'm';
const DIGEST: u8 = b'z';
/// sled moves large values into files of their own, which it never syncs.
const VALUE_BYTES_MAX: usize = 2048;

fn key(table: u8, number: u64) -> Vec<u8> {
    [&[table][..], &number.to_be_bytes()].concat()
}

fn checksum((key, value): &Row) -> u32 {
    let mut crc = crc32fast::Hasher::new();
    crc.update(key);
    crc.update(value);
    crc.finalize()
}

fn digest(checksums: impl Iterator<Item = u32>) -> Vec<u8> {
    frame::encode(&(VERSION, checksums.map(u64::from).sum::<u64>()))
}

fn decode(rows: &[Row]) -> Option<Catalog> {
    let (last, rows) = rows.split_last()?;
    if *last != (key(DIGEST, 0), digest(rows.iter().map(checksum))) {
        return None;
    }
    let values = |table| rows.iter().filter(move |row| row.0.first() == Some(&table)).map(|row| &row.1[..]);
    let runs = values(RUN).map(|value| postcard::from_bytes::<Run>(value).ok().map(|run| (run.first, Arc::new(run))));
    Some(Catalog {
        manifest: postcard::from_bytes(&values(MANIFEST).collect::<Vec<_>>().concat()).ok()?,
        runs: Runs(runs.collect::<Option<_>>()?),
    })
}

pub(crate) struct Checkpointer {
    index: Box<dyn Index>,
    /// The checksum of each row in the index, but for the digest's.
    checksums: BTreeMap<Vec<u8>, u32>,
    /// The runs as last written, which spares encoding those that have not changed.
    written: Runs,
}

impl Checkpointer {
    /// Also returns the catalog that `rows` hold, if they are whole.
    pub fn new(index: Box<dyn Index>, rows: &[Row]) -> (Self, Option<Catalog>) {
        let catalog = decode(rows);
        let checksums = rows.iter().filter(|row| row.0 != key(DIGEST, 0)).map(|row| (row.0.clone(), checksum(row)));
        let written = catalog.as_ref().map(|catalog| catalog.runs.clone()).unwrap_or_default();
        (Self { index, checksums: checksums.collect(), written }, catalog)
    }

    pub fn write(&mut self, catalog: Catalog) -> io::Result<()> {
        let mut checksums = BTreeMap::new();
        let mut insert = Vec::new();
        for (first, run) in &catalog.runs.0 {
            let key = key(RUN, *first);
            if self.written.0.get(first).is_some_and(|written| Arc::ptr_eq(written, run)) {
                checksums.extend(self.checksums.remove_entry(&key));
            } else {
                insert.push((key, frame::encode(run)));
            }
        }
        let manifest = frame::encode(&catalog.manifest);
        insert.extend((0..).zip(manifest.chunks(VALUE_BYTES_MAX)).map(|(n, part)| (key(MANIFEST, n), part.to_vec())));
        checksums.extend(insert.iter().map(|row| (row.0.clone(), checksum(row))));
        insert.push((key(DIGEST, 0), digest(checksums.values().copied())));

        let before = std::mem::replace(&mut self.checksums, checksums);
        self.written = catalog.runs;
        self.index.commit(before.into_keys().filter(|key| !self.checksums.contains_key(key)).collect(), insert)
    }
}
