//! Looking for damage in what nobody is reading.

use crate::directory::Kind;
use crate::error::{Damage, Result};
use crate::frame::{FIRST_FRAME, FramedFile};
use crate::store::Store;

const STEP_BYTES: u64 = 1 << 20;

/// How far a pass over the files has come. It pins nothing, and skips a file that is collected meanwhile.
#[derive(Debug)]
pub struct Scrub {
    /// With where each ended when the pass began.
    files: Vec<(Kind, u64, u64)>,
    position: u64,
}

impl Store {
    pub fn begin_scrub(&self) -> Scrub {
        let manifest = &self.shared.layout.read().catalog.manifest;
        let segments = manifest.segments.iter().map(|(id, info)| (Kind::Segment, *id, info.end));
        let packs = manifest.packs.iter().map(|info| (Kind::Pack, info.id, info.size));
        let snapshot = manifest.snapshot.map(|info| (Kind::Snapshot, info.id, info.size));
        Scrub { files: segments.chain(packs).chain(snapshot).collect(), position: FIRST_FRAME }
    }

    /// Checks about a mebibyte, and returns `None` when the pass is complete. Blocks. Damage stops the store.
    pub fn scrub(&self, mut scrub: Scrub) -> Result<Option<Scrub>> {
        let Some(&(kind, id, end)) = scrub.files.last() else { return Ok(None) };
        let check = |file: &FramedFile| check_frames(file, scrub.position, end.min(scrub.position + STEP_BYTES));
        let segment = || self.shared.layout.read().segments.get(&id).cloned();
        let pack = || self.shared.layout.read().packs.get(&id).cloned();
        let checked = match kind {
            Kind::Segment => segment().map(|file| check(&file)),
            Kind::Pack => pack().map(|pack| check(&pack.file)),
            _ => self.snapshot().filter(|current| current.file().id == id).map(|current| check(current.file())),
        };
        scrub.position = self.shared.guard(checked.unwrap_or(Ok(end)))?;
        if scrub.position >= end {
            scrub.files.pop();
            scrub.position = FIRST_FRAME;
        }
        Ok(Some(scrub))
    }
}

/// Returns where the last frame that starts before `limit` ends.
fn check_frames(file: &FramedFile, mut position: u64, limit: u64) -> Result<u64, Damage> {
    while position < limit {
        position = file.read_frame(position)?.header.end();
    }
    Ok(position)
}
