//! Altered files are either reported by name or make no difference. They never yield other contents.

use std::fs;
use std::path::{Path, PathBuf};

use raft_store::{Error, Store};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use crate::common::*;
use crate::model::{Contents, Trial};

pub fn spoil(bytes: &mut Vec<u8>, random: &mut StdRng) {
    let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1);
    if used == 0 {
        return;
    }
    let at = random.random_range(0..used);
    match random.random_range(0..4) {
        0 => bytes.truncate(at),
        1 => bytes[at..used.min(at + 512)].fill(0),
        _ => bytes[at] ^= 1 << random.random_range(0..8),
    }
}

#[tokio::test]
async fn damage_is_named_or_harmless() {
    let mut named = 0;
    for seed in 0..200 {
        let mut trial = Trial::new(seed);
        for _ in 0..25 {
            trial.act().await.unwrap();
        }
        trial.append(true).await.unwrap();
        trial.disk.kill();
        if seed % 3 == 0 {
            trial.disk.lose_indexes();
        }
        let files = trial.disk.files();
        let victim = files.keys().nth(trial.random.random_range(0..files.len())).unwrap();
        trial.disk.corrupt(victim, |bytes| spoil(bytes, &mut trial.random));

        let error = match open_simulated(&trial.disk) {
            Ok(mut store) => match Contents::read(&mut store).await {
                Ok(found) => {
                    assert!(found == *trial.latest(), "seed {seed}: {victim:?} changed the contents unnoticed");
                    continue;
                }
                Err(_) => store.failure().expect("damage stops the store"),
            },
            Err(error) => {
                assert!(files.keys().eq(trial.disk.files().keys()), "seed {seed}: a failed start changed the files");
                error
            }
        };
        assert!(matches!(&error, Error::Damage(damage) if damage.file == *victim), "seed {seed}: {victim:?}: {error}");
        named += 1;
    }
    assert!(named > 60, "only {named} trials hit anything");
}

#[tokio::test]
async fn a_scrub_finds_damage_in_every_kind_of_file() {
    let scrub = |store: &Store| {
        let mut pass = Some(store.begin_scrub());
        while let Some(rest) = pass {
            pass = store.scrub(rest).unwrap_or(None);
        }
        store.failure()
    };
    for kind in ["segment", "pack", "snapshot"] {
        let (disk, ..) = crate::wrecks::stocked().await;
        let store = open_simulated(&disk).unwrap();
        assert!(scrub(&store).is_none());
        let victim = disk.files().into_keys().find(|path| path.extension().is_some_and(|is| is == kind)).unwrap();
        disk.corrupt(&victim, |bytes| bytes[500] ^= 1);
        assert!(matches!(scrub(&store), Some(Error::Damage(damage)) if damage.file == victim), "{kind}");
    }
}

async fn filled(dir: &Path) -> Contents {
    let mut store = Store::open(dir, small()).unwrap();
    store.set_identity(b"node").unwrap();
    for index in 0..40 {
        append(&mut store, [entry(1, index, &[700]).0]).await.unwrap();
    }
    Contents::read(&mut store).await.unwrap()
}

fn files_in(dir: &Path, extension: Option<&str>) -> Vec<PathBuf> {
    let paths = fs::read_dir(dir).unwrap().map(|file| file.unwrap().path());
    let is_wanted = |path: &PathBuf| extension.is_none_or(|wanted| path.extension().is_some_and(|is| is == wanted));
    let mut paths: Vec<_> = paths.filter(|path| path.is_file() && is_wanted(path)).collect();
    paths.sort();
    paths
}

#[tokio::test]
async fn damage_to_sleds_files_costs_nothing() {
    let (dir, mut random) = (tempfile::tempdir().unwrap(), StdRng::seed_from_u64(0));
    let contents = filled(dir.path()).await;
    for round in 0..30 {
        let files = files_in(&dir.path().join("raft/index"), None);
        let victim = &files[round % files.len()];
        let mut bytes = fs::read(victim).unwrap();
        spoil(&mut bytes, &mut random);
        fs::write(victim, bytes).unwrap();
        let mut store = Store::open(dir.path(), small()).unwrap();
        assert!(Contents::read(&mut store).await.unwrap() == contents, "round {round}");
    }
}

#[tokio::test]
async fn a_missing_segment_is_damage_even_if_it_is_the_last() {
    let dir = tempfile::tempdir().unwrap();
    filled(dir.path()).await;
    for segment in files_in(&dir.path().join("raft"), Some("segment")) {
        let away = dir.path().join("away");
        fs::rename(&segment, &away).unwrap();
        let opened = Store::open(dir.path(), small());
        assert!(matches!(opened, Err(Error::Damage(damage)) if damage.file == segment), "{segment:?}");
        fs::rename(&away, &segment).unwrap();
    }
}
