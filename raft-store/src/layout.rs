//! The synced part of the store: the catalog, with its files open.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::catalog::Catalog;
use crate::directory::{Directory, Kind};
use crate::error::Result;
use crate::frame::FramedFile;
use crate::pack::Pack;
use crate::snapshot::Snapshot;

/// A clone keeps its files readable even after they are collected, and keeps them from being written over.
#[derive(Clone, Default)]
pub(crate) struct Layout {
    pub catalog: Catalog,
    pub segments: BTreeMap<u64, Arc<FramedFile>>,
    pub packs: BTreeMap<u64, Arc<Pack>>,
    pub snapshot: Option<Snapshot>,
}

impl Layout {
    /// Opens every file that the catalog names, and checks that none has been cut short.
    pub fn open(dir: &Directory, catalog: Catalog) -> Result<Self> {
        let manifest = &catalog.manifest;
        let mut segments = BTreeMap::new();
        for (&id, info) in &manifest.segments {
            let file = FramedFile::open(dir, &dir.path_of(Kind::Segment, id), id)?;
            file.expect_size(info.end)?;
            segments.insert(id, Arc::new(file));
        }
        let packs = manifest.packs.iter().map(|info| Ok((info.id, Arc::new(Pack::open(dir, info)?))));
        let packs = packs.collect::<Result<_>>()?;
        let snapshot = manifest.snapshot.map(|info| Snapshot::open(dir, info)).transpose()?;
        Ok(Self { catalog, segments, packs, snapshot })
    }

    pub fn holds(&self, kind: Kind, id: u64) -> bool {
        match kind {
            Kind::Segment => self.segments.contains_key(&id),
            Kind::Pack => self.packs.contains_key(&id),
            Kind::Snapshot => self.catalog.manifest.snapshot.is_some_and(|snapshot| snapshot.id == id),
            Kind::Spare => true,
        }
    }

    pub fn pack_with(&self, index: u64) -> Option<&Arc<Pack>> {
        let packs = &self.catalog.manifest.packs;
        let info = packs.get(packs.partition_point(|pack| pack.indexes.end <= index))?;
        info.indexes.contains(&index).then(|| &self.packs[&info.id])
    }
}
