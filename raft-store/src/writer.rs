//! Group commit: one write and one sync for whatever has been waiting.

use std::io::IoSlice;
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

use crate::catalog::Manifest;
use crate::directory::Kind;
use crate::error::{At, Result};
use crate::frame::{FIRST_FRAME, FramedFile, HEADER_BYTES, Header};
use crate::queue::Job;
use crate::record::Record;
use crate::slots::Witness;
use crate::store::Shared;
use crate::types::LogId;

/// Syncing a file that grew also commits the file system's journal, which takes several times as long. So a small
/// group that grows the file brings zeros for the next ones to overwrite. For large groups that would not pay.
const SMALL_GROUP_BYTES: u64 = 32 << 10;
const ZEROED_PAGES: usize = 128;
static ZERO_PAGE: [u8; 4096] = [0; 4096];

/// The segment being written.
struct Active {
    file: Arc<FramedFile>,
    end: u64,
    size: u64,
}

impl Active {
    /// Starts the segment after the last, in a spare file if there is one.
    fn start(shared: &Shared) -> Result<Self> {
        let dir = &shared.dir;
        let manifest: Manifest = shared.layout.read().catalog.manifest.clone();
        let id = manifest.position().segment + 1;
        let spare = shared.spares.lock().pop();
        let mut file = match spare.map(|spare| dir.path_of(Kind::Spare, spare)) {
            Some(path) if let Ok(file) = dir.disk.open(&path) => FramedFile::format(dir, file, path, id)?,
            _ => FramedFile::create(dir, dir.path_of(Kind::Spare, id), id)?,
        };
        let (start, mut body) = (Record::Start(Box::new(manifest)), Vec::new());
        let end = file.write_frame(FIRST_FRAME, start.encode_head(&mut body), &[&body])?;
        file.sync()?;
        let path = dir.path_of(Kind::Segment, id);
        dir.rename(&file.path, &path)?;
        dir.sync()?;
        file.path = path;

        let active = Self { size: file.file.size().at(&file.path)?, file: Arc::new(file), end };
        let mut layout = shared.layout.write();
        layout.catalog.apply(&start, id, FIRST_FRAME..end);
        layout.segments.insert(id, active.file.clone());
        Ok(active)
    }
}

pub(crate) struct Writer {
    active: Active,
    witness: FramedFile,
    group: Vec<Job>,
    /// For each record of the group, its header and where in `heads` its bytes before the payload are.
    frames: Vec<(Header, Range<usize>)>,
    heads: Vec<u8>,
}

impl Writer {
    /// Always begins a new segment, so that nothing is ever written next to the remains of a torn write.
    pub fn start(shared: &Shared) -> Result<Self> {
        let active = Active::start(shared)?;
        let witness = Self::witness(shared).create(&shared.dir)?;
        Ok(Self { active, witness, group: Vec::new(), frames: Vec::new(), heads: Vec::new() })
    }

    /// Commits one group. Returns whether there was one.
    pub fn step(&mut self, shared: &Shared) -> bool {
        // Read first: an entry is queued before Raft says that it is committed.
        let committed = shared.tail.lock().committed;
        shared.queue.take_group(&mut self.group);
        if self.group.is_empty() {
            return false;
        }
        let result = shared.guard(self.commit(shared, committed));
        let wants_checkpoint = self.group.iter().any(|job| !matches!(job.record, None | Some(Record::Entry(_))));
        let ends_segment = self.group.iter().any(|job| job.ends_segment);
        self.group.drain(..).filter_map(|job| job.waiter).for_each(|waiter| waiter.tell(result.clone()));
        if result.is_ok() {
            let _ = shared.guard(self.after_commit(shared, wants_checkpoint, ends_segment));
        }
        true
    }

    fn commit(&mut self, shared: &Shared, committed: Option<LogId>) -> Result<()> {
        self.frame_records();
        if self.frames.is_empty() {
            return Ok(());
        }
        self.write_frames()?;
        let began = Instant::now();
        self.active.file.sync()?;
        (shared.options.observe_sync)(began.elapsed());
        self.publish(shared, committed);
        // Before anybody is told, so that after a kill the witness covers all that was acknowledged.
        Self::witness(shared).write(&self.witness)
    }

    fn frame_records(&mut self) {
        self.frames.clear();
        self.heads.clear();
        let mut position = self.active.end;
        for record in self.group.iter().filter_map(|job| job.record.as_ref()) {
            let start = self.heads.len();
            self.heads.resize(start + HEADER_BYTES, 0);
            let tag = record.encode_head(&mut self.heads);
            let (encoded, head) = self.heads[start..].split_at_mut(HEADER_BYTES);
            let mut header = Header::new(position, tag, &[head, record.payload()]);
            header.follows_sync = self.frames.is_empty();
            encoded.copy_from_slice(&header.encode(self.active.file.salt));
            self.frames.push((header, start..self.heads.len()));
            position = header.end();
        }
    }

    fn write_frames(&mut self) -> Result<()> {
        let active = &mut self.active;
        let start = active.end;
        let mut parts = Vec::with_capacity(3 * self.frames.len());
        for (record, (header, head)) in self.group.iter().filter_map(|job| job.record.as_ref()).zip(&self.frames) {
            parts.extend([&self.heads[head.clone()], record.payload(), header.padding()].map(IoSlice::new));
            active.end = header.end();
        }
        active.file.write(&parts, start)?;
        if active.end > active.size {
            active.size = active.end;
            if active.end - start < SMALL_GROUP_BYTES {
                active.file.write(&[IoSlice::new(&ZERO_PAGE); ZEROED_PAGES], active.end)?;
                active.size += (ZEROED_PAGES * ZERO_PAGE.len()) as u64;
            }
        }
        Ok(())
    }

    /// Lets readers find the group on the disk.
    fn publish(&mut self, shared: &Shared, committed: Option<LogId>) {
        let mut layout = shared.layout.write();
        let mut frames = self.frames.iter();
        let mut entries = 0;
        for job in &mut self.group {
            let Some(record) = &job.record else { continue };
            let (header, _) = frames.next().expect("each record has a frame");
            layout.catalog.apply(record, self.active.file.id, header.position..header.end());
            layout.packs.extend(job.packs.drain(..).map(|pack| (pack.info.id, pack)));
            if let Some(snapshot) = job.snapshot.take() {
                layout.snapshot = Some(snapshot);
            }
            entries += u64::from(matches!(record, Record::Entry(_)));
        }
        // A node that catches up hears of commits ahead of its disk. Earlier entries of the same leader are committed too.
        if let Some((committed, last)) = committed.zip(layout.catalog.runs.last())
            && let known = LogId::new(committed.leader_id, committed.index.min(last.index))
            && layout.catalog.runs.log_id(known.index) == Some(known)
        {
            layout.catalog.manifest.committed = Some(known);
        }
        drop(layout);
        shared.tail.lock().synced(entries);
    }

    fn after_commit(&mut self, shared: &Shared, wants_checkpoint: bool, ends_segment: bool) -> Result<()> {
        let is_full = ends_segment || self.active.end >= shared.options.segment_bytes;
        if is_full {
            self.active = Active::start(shared)?;
        }
        if is_full || wants_checkpoint {
            shared.request_checkpoint();
        }
        Ok(())
    }

    fn witness(shared: &Shared) -> Witness {
        let manifest = &shared.layout.read().catalog.manifest;
        Witness { synced: manifest.position(), committed: manifest.committed }
    }
}
