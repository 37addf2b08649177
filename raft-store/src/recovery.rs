//! Finding out at start what the store holds, and telling a torn tail from damage.

use crate::catalog::{Catalog, Position};
use crate::directory::{Directory, Kind};
use crate::error::{Damage, Error, Result};
use crate::frame::FIRST_FRAME;
use crate::layout::Layout;
use crate::record::Record;
use crate::runs::Runs;
use crate::scan::Scan;
use crate::slots::Witness;

/// Works out what the store holds, from the index's `checkpoint` if that serves. Changes nothing on disk.
pub(crate) fn recover(dir: &Directory, checkpoint: Option<Catalog>) -> Result<Layout> {
    let witness = Witness::read(dir);
    let checkpointed = checkpoint.as_ref().map(|catalog| catalog.manifest.position()).unwrap_or_default();
    let synced = witness.synced.max(checkpointed);
    let last = dir.ids(Kind::Segment)?.last().copied().unwrap_or(0).max(synced.segment);
    if last == 0 {
        return Ok(Layout::default());
    }
    let mut catalog = match checkpoint.map(|catalog| replay(dir, catalog, checkpointed, last)) {
        Some(Ok(catalog)) => catalog,
        // The checkpoint may only be too old, and name segments that have since been collected.
        Some(Err(Error::Damage(_))) | None => rebuild(dir, last)?,
        Some(Err(error)) => return Err(error),
    };
    check_tail(dir, catalog.manifest.position(), synced)?;

    let in_log = |log_id: &_| catalog.runs.log_id(crate::LogId::index(log_id)) == Some(*log_id);
    catalog.manifest.committed = witness.committed.filter(in_log).max(catalog.manifest.committed.filter(in_log));
    Layout::open(dir, catalog)
}

/// Applies the records from `from` through segment `last`.
fn replay(dir: &Directory, mut catalog: Catalog, from: Position, last: u64) -> Result<Catalog> {
    for id in from.segment..=last {
        let mut scan = Scan::open(dir, id, if id == from.segment { from.offset } else { FIRST_FRAME })?;
        while let Some((record, header)) = scan.next()? {
            let reached = catalog.manifest.position();
            if let Record::Start(start) = &record
                && id != from.segment
                && start.position() != reached
            {
                return Err(lost_record(dir, reached));
            }
            catalog.apply(&record, id, header.position..header.end());
        }
        // A segment gets its name only once its first record is synced.
        if scan.position == FIRST_FRAME {
            return Err(lost_record(dir, Position { segment: id, offset: FIRST_FRAME }));
        }
    }
    Ok(catalog)
}

/// Does without the index: the last segment yields the manifest, and the segments it lists yield their entries.
fn rebuild(dir: &Directory, last: u64) -> Result<Catalog> {
    tracing::info!(directory = %dir.path.display(), "rebuilding the index from the segments");
    let manifest = replay(dir, Catalog::default(), Position { segment: last, offset: FIRST_FRAME }, last)?.manifest;
    let mut runs = Runs::default();
    for (&id, info) in &manifest.segments {
        let mut scan = Scan::open(dir, id, FIRST_FRAME)?;
        while scan.position < info.end {
            match scan.next()? {
                Some((Record::Entry(entry), header)) => runs.push(entry.log_id, id, header.position..header.end()),
                Some((Record::Truncate(index), _)) => runs.remove_from(index),
                Some(_) => {}
                None => return Err(lost_record(dir, Position { segment: id, offset: scan.position })),
            }
        }
        runs.remove_from(info.void_from);
    }
    runs.remove_below(manifest.floor);
    Ok(Catalog { manifest, runs })
}

/// What follows the last whole record is a torn write, unless something shows that it had been synced.
fn check_tail(dir: &Directory, end: Position, synced: Position) -> Result<()> {
    if end < synced {
        return Err(lost_record(dir, end));
    }
    let mut scan = Scan::open(dir, end.segment, end.offset)?;
    while let Some(header) = scan.seek_header()? {
        if header.follows_sync {
            return Err(lost_record(dir, end));
        }
    }
    Ok(())
}

fn lost_record(dir: &Directory, at: Position) -> Error {
    let reason = "a record that had been synced is missing or fails its checksum";
    Damage::new(&dir.path_of(Kind::Segment, at.segment), at.offset, reason).into()
}
