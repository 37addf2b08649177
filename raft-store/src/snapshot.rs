//! Snapshot files, and making one the current snapshot.

use std::fmt;
use std::io::{self, BufRead, BufWriter, Read, Write};
use std::sync::{Arc, Weak};

use bytes::{Buf, Bytes};
use parking_lot::Mutex;

use crate::catalog::SnapshotInfo;
use crate::directory::{Directory, Kind};
use crate::draft::Draft;
use crate::error::{At, Damage, Result};
use crate::frame::{self, Appender, FIRST_FRAME, FramedFile, tag};
use crate::record::Record;
use crate::store::{Shared, Store};
use crate::types::SnapshotMeta;

const STATE_FRAME_BYTES: usize = 256 << 10;

struct Contents {
    meta: SnapshotMeta,
    info: SnapshotInfo,
    file: FramedFile,
    state_start: u64,
    /// Until an imported snapshot is installed.
    draft: Mutex<Option<Draft>>,
}

/// A snapshot's metadata and state, without its blobs. It stays readable after a newer one has replaced it.
#[derive(Clone)]
pub struct Snapshot(Arc<Contents>, Weak<Shared>);

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} in {}", self.meta(), self.0.file.path.display())
    }
}

impl Snapshot {
    pub(crate) fn open(dir: &Directory, info: SnapshotInfo) -> Result<Self> {
        let file = FramedFile::open(dir, &dir.path_of(Kind::Snapshot, info.id), info.id)?;
        file.expect_size(info.size)?;
        Self::in_file(file, info)
    }

    pub(crate) fn in_file(file: FramedFile, info: SnapshotInfo) -> Result<Self> {
        let first = file.read_frame(FIRST_FRAME)?;
        let (meta, state_start) = (file.decode(&first)?, first.header.end());
        Ok(Self(Arc::new(Contents { meta, info, file, state_start, draft: Mutex::default() }), Weak::new()))
    }

    pub(crate) fn file(&self) -> &FramedFile {
        &self.0.file
    }

    pub fn meta(&self) -> &SnapshotMeta {
        &self.0.meta
    }

    /// Tells this file from any other, even from one of the same state on another node.
    pub fn fingerprint(&self) -> u64 {
        self.0.info.id << 32 | u64::from(self.0.file.salt)
    }

    /// The state, checked as it is read. Reading blocks. Damage also stops the store.
    pub fn state(&self) -> impl BufRead + Send + use<> {
        StateReader { frames: self.state_frames(), ready: Bytes::new() }
    }

    pub(crate) fn state_frames(&self) -> impl Iterator<Item = Result<Bytes, Damage>> + Send + use<> {
        let Self(contents, shared) = self.clone();
        let mut position = contents.state_start;
        std::iter::from_fn(move || match contents.file.read_frame(position) {
            Ok(frame) if frame.header.tag == tag::END => None,
            Ok(frame) => {
                position = frame.header.end();
                Some(Ok(frame.body))
            }
            Err(damage) => {
                shared.upgrade().inspect(|shared| shared.fail(&damage.clone().into()));
                Some(Err(damage))
            }
        })
    }

    /// Makes damage found through this handle stop that store.
    pub(crate) fn of(self, shared: &Arc<Shared>) -> Self {
        Self(self.0, Arc::downgrade(shared))
    }
}

struct StateReader<Frames> {
    frames: Frames,
    ready: Bytes,
}

impl<Frames: Iterator<Item = Result<Bytes, Damage>>> BufRead for StateReader<Frames> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.ready.is_empty()
            && let Some(frame) = self.frames.next()
        {
            self.ready = frame.map_err(crate::Error::from)?;
        }
        Ok(&self.ready)
    }

    fn consume(&mut self, amount: usize) {
        self.ready.advance(amount);
    }
}

impl<Frames: Iterator<Item = Result<Bytes, Damage>>> Read for StateReader<Frames> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(out)?;
        self.consume(len);
        Ok(len)
    }
}

pub(crate) struct SnapshotWriter {
    pub draft: Draft,
    meta: SnapshotMeta,
    out: Appender,
    state_start: u64,
}

impl SnapshotWriter {
    pub fn new(shared: &Arc<Shared>, meta: SnapshotMeta) -> Result<Self> {
        let mut draft = Draft::new(shared);
        let mut out = draft.create(Kind::Snapshot)?;
        shared.guard(out.append(tag::VALUE, &[&frame::encode(&meta)]))?;
        Ok(Self { draft, meta, state_start: out.end, out })
    }

    pub fn filled(
        shared: &Arc<Shared>,
        meta: &SnapshotMeta,
        write_state: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Self> {
        let mut writer = Self::new(shared, meta.clone())?;
        let mut buffered = BufWriter::with_capacity(STATE_FRAME_BYTES, &mut writer);
        write_state(&mut buffered).and_then(|()| buffered.flush()).at(&shared.dir.path)?;
        drop(buffered);
        Ok(writer)
    }

    pub fn push(&mut self, state: &[u8]) -> Result<()> {
        self.draft.shared.check_running()?;
        self.draft.shared.guard(self.out.append(tag::STATE, &[state]))
    }

    pub fn finish(self) -> Result<Snapshot> {
        let Self { draft, meta, mut out, state_start } = self;
        draft.shared.guard(out.append(tag::END, &[]))?;
        let info = SnapshotInfo { id: out.file.id, last_log_id: meta.last_log_id, size: out.end };
        let shared = Arc::downgrade(&draft.shared);
        Ok(Snapshot(Arc::new(Contents { meta, info, file: out.file, state_start, draft: Some(draft).into() }), shared))
    }
}

impl Write for SnapshotWriter {
    fn write(&mut self, state: &[u8]) -> io::Result<usize> {
        let len = state.len().min(STATE_FRAME_BYTES);
        self.push(&state[..len])?;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Store {
    /// The current snapshot, which is durable.
    pub fn snapshot(&self) -> Option<Snapshot> {
        self.shared.layout.read().snapshot.clone().map(|snapshot| snapshot.of(&self.shared))
    }

    /// Writes a snapshot and makes it the current one, unless a later one has been installed meanwhile. Blocks.
    pub fn save_snapshot(
        &self,
        meta: &SnapshotMeta,
        write_state: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Snapshot> {
        let snapshot = SnapshotWriter::filled(&self.shared, meta, write_state)?.finish()?;
        self.make_current(&snapshot, |snapshot, _| Record::Snapshot(snapshot))?;
        Ok(snapshot)
    }

    /// Makes an imported snapshot the current one, in place of the log up to it and of all older blobs. Does nothing
    /// for a snapshot that is or was current. Blocks.
    pub fn install(&self, snapshot: &Snapshot) -> Result<()> {
        let record = |snapshot, draft: &Draft| {
            let packs = draft.packs.iter().map(|pack| pack.info.clone()).collect();
            Record::Install { snapshot, packs }
        };
        if self.make_current(snapshot, record)? {
            snapshot.meta().last_log_id.inspect(|last| self.shared.tail.lock().replace_through(*last));
            self.collect_empty_segments()?;
        }
        Ok(())
    }

    fn make_current(&self, snapshot: &Snapshot, record: impl FnOnce(SnapshotInfo, &Draft) -> Record) -> Result<bool> {
        let _exclusive = self.shared.maintenance.lock();
        let Some(draft) = snapshot.0.draft.lock().take() else { return Ok(false) };
        assert!(Arc::ptr_eq(&draft.shared, &self.shared), "a snapshot is installed in the store that imported it");
        if self.snapshot().is_some_and(|current| current.meta().last_log_id > snapshot.meta().last_log_id) {
            return Ok(false);
        }
        let record = record(snapshot.0.info, &draft);
        draft.commit(record, Some(snapshot.clone())).map(|()| true)
    }
}
