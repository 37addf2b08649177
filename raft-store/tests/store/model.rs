//! A store on a simulated disk under random use, beside a model of what it should hold.

use std::collections::BTreeMap;
use std::io;

use bytes::Bytes;
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{LogIdOptionExt, RaftLogReader};
use raft_store::sim::SimDisk;
use raft_store::{BlobRef, Entry, LogId, Store, Vote};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::common::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Contents {
    vote: Option<Vote>,
    purged: Option<LogId>,
    entries: Vec<Entry>,
    snapshot: Option<LogId>,
    live: BTreeMap<BlobRef, Bytes>,
}

impl Contents {
    pub async fn read(store: &mut Store) -> io::Result<Self> {
        let snapshot = store.snapshot();
        let names = snapshot.as_ref().map_or(Ok(Vec::new()), live_in)?;
        let blobs = store.blobs().read(&names).into_iter().collect::<Result<Vec<_>, _>>().map_err(io::Error::other)?;
        let (bounds, entries) = (store.get_log_state().await?, entries(store).await?);
        assert_eq!(bounds.last_log_id, entries.last().map(|entry| entry.log_id).or(bounds.last_purged_log_id));
        Ok(Self {
            vote: store.read_vote().await?,
            purged: bounds.last_purged_log_id,
            entries,
            snapshot: snapshot.and_then(|snapshot| snapshot.meta().last_log_id),
            live: names.into_iter().zip(blobs).collect(),
        })
    }

    fn last(&self) -> Option<LogId> {
        self.entries.last().map(|entry| entry.log_id).or(self.purged)
    }

    fn purge(&mut self, through: LogId) {
        self.purged = self.purged.max(Some(through));
        self.entries.retain(|entry| entry.log_id.index > through.index);
    }
}

pub struct Trial {
    pub disk: SimDisk,
    pub store: Store,
    pub random: StdRng,
    /// What was last acknowledged, and then what each later change makes of it. A crash may leave any of them.
    pub history: Vec<Contents>,
    term: u64,
    blobs: BTreeMap<LogId, Vec<(BlobRef, Bytes)>>,
}

impl Trial {
    pub fn new(seed: u64) -> Self {
        let disk = SimDisk::new(seed);
        let (store, random) = (open_simulated(&disk).unwrap(), StdRng::seed_from_u64(seed));
        Self { disk, store, random, history: vec![Contents::default()], term: 1, blobs: BTreeMap::new() }
    }

    pub fn latest(&self) -> &Contents {
        self.history.last().unwrap()
    }

    fn expect(&mut self, change: impl FnOnce(&mut Contents)) {
        let mut next = self.latest().clone();
        change(&mut next);
        self.history.push(next);
    }

    fn acknowledge(&mut self) {
        self.history.drain(..self.history.len() - 1);
    }

    /// Does one thing that Raft or the broker might.
    pub async fn act(&mut self) -> io::Result<()> {
        match self.random.random_range(0..40) {
            0..8 => self.append(false).await,
            8..26 => self.append(true).await,
            26..30 => {
                self.store.step();
                Ok(())
            }
            30..32 => self.vote().await,
            32..34 => self.truncate().await,
            34..39 => self.compact().await,
            _ => self.install().await,
        }
    }

    fn new_entry(&mut self, index: u64) -> Entry {
        let lens: Vec<_> = (0..self.random.random_range(0..4)).map(|_| self.random.random_range(4..900)).collect();
        let (entry, blobs) = entry(self.term, index, &lens);
        self.blobs.insert(entry.log_id, blobs);
        entry
    }

    pub async fn append(&mut self, waits: bool) -> io::Result<()> {
        let next = self.latest().last().next_index();
        let entries: Vec<_> = (next..next + self.random.random_range(1..4)).map(|at| self.new_entry(at)).collect();
        entries.iter().for_each(|entry| self.expect(|contents| contents.entries.push(entry.clone())));
        if !waits {
            return self.store.append(entries, IOFlushed::noop()).await;
        }
        append(&mut self.store, entries).await.map(|()| self.acknowledge())
    }

    async fn vote(&mut self) -> io::Result<()> {
        self.term += 1;
        let vote = Vote::new(self.term, 1);
        self.expect(|contents| contents.vote = Some(vote));
        self.store.save_vote(&vote).await.map(|()| self.acknowledge())
    }

    /// A random entry after the snapshot.
    fn pick_entry(&mut self) -> Option<LogId> {
        let latest = self.history.last().unwrap();
        let ids: Vec<_> = latest.entries.iter().map(|entry| entry.log_id).collect();
        let ids = &ids[ids.partition_point(|id| Some(*id) <= latest.snapshot)..];
        (!ids.is_empty()).then(|| ids[self.random.random_range(0..ids.len())])
    }

    async fn truncate(&mut self) -> io::Result<()> {
        let last = self.pick_entry().or(self.latest().snapshot);
        self.term += 1;
        self.expect(|contents| contents.entries.retain(|entry| entry.log_id.index < last.next_index()));
        self.store.truncate_after(last).await.map(|()| self.acknowledge())
    }

    async fn compact(&mut self) -> io::Result<()> {
        let Some(last) = self.pick_entry() else { return Ok(()) };
        let latest = self.latest();
        let new = latest.entries.iter().filter(|entry| Some(entry.log_id) > latest.snapshot && entry.log_id <= last);
        let mut live = latest.live.clone();
        live.extend(new.flat_map(|entry| self.blobs[&entry.log_id].clone()));
        let survival = [0.1, 0.6, 1.0][self.random.random_range(0..3)];
        live.retain(|_, _| self.random.random_bool(survival));
        let names: Vec<_> = live.keys().rev().copied().collect();

        self.expect(|contents| (contents.snapshot, contents.live) = (Some(last), live));
        let snapshot = save(&self.store, last, &names)?;
        self.acknowledge();
        if self.random.random_bool(0.8) {
            self.expect(|contents| contents.purge(last));
            self.store.purge(last).await?;
        }
        self.store.collect(&snapshot, &names[..])?;
        self.acknowledge();
        Ok(())
    }

    /// Takes a snapshot from a peer, whose entries differ from those here and reach further.
    async fn install(&mut self) -> io::Result<()> {
        self.term += 1;
        let next = self.latest().last().next_index();
        let entries: Vec<_> = (next.saturating_sub(8)..next + 3).map(|index| self.new_entry(index)).collect();
        let live: BTreeMap<_, _> = entries.iter().flat_map(|entry| self.blobs[&entry.log_id].clone()).collect();
        let (last, mut peer) = (entries.last().unwrap().log_id, open_simulated(&SimDisk::new(0))?);
        append(&mut peer, entries).await?;
        save(&peer, last, &live.keys().copied().collect::<Vec<_>>())?;

        self.expect(|contents| {
            contents.purge(last);
            (contents.snapshot, contents.live) = (Some(last), live);
        });
        install(&self.store, &export(&peer, 0))?;
        self.acknowledge();
        Ok(())
    }

    /// Opens the store again, and says what is wrong with what it holds.
    pub async fn reopen(&mut self) -> Result<(), String> {
        self.store.close();
        self.store = open_simulated(&self.disk).map_err(|error| error.to_string())?;
        let found = Contents::read(&mut self.store).await.map_err(|error| error.to_string())?;
        if !self.history.contains(&found) {
            return Err(format!("found {:?}, acknowledged {:?}", found.last(), self.history[0].last()));
        }
        self.history = vec![found];
        self.term += 1;
        Ok(())
    }
}
