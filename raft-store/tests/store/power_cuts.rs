//! Whenever the machine dies, the store comes back with everything it acknowledged and reports no damage.

use rand::RngExt;

use crate::common::open_simulated;
use crate::model::{Contents, Trial};

fn seeds() -> std::ops::Range<u64> {
    0..std::env::var("SEEDS").map_or(40, |count| count.parse().expect("SEEDS is a number"))
}

fn crash(trial: &mut Trial) {
    if trial.random.random_bool(0.7) {
        trial.disk.cut_power()
    } else {
        trial.disk.kill()
    }
    if trial.random.random_bool(0.1) {
        trial.disk.lose_indexes();
    }
}

async fn survive(mut trial: Trial) -> Result<(), String> {
    for _ in 0..8 {
        trial.disk.die_after(trial.random.random_range(0..200));
        while trial.act().await.is_ok() {}
        crash(&mut trial);
        if trial.random.random_bool(0.3) {
            trial.disk.die_after(trial.random.random_range(0..14));
            drop(open_simulated(&trial.disk));
            crash(&mut trial);
        }
        trial.reopen().await?;
    }
    Ok(())
}

#[tokio::test]
async fn nothing_acknowledged_is_lost() {
    for seed in seeds() {
        assert_eq!(survive(Trial::new(seed)).await, Ok(()), "seed {seed}");
    }
}

#[tokio::test]
async fn the_trial_notices_a_disk_that_does_not_sync() {
    let trial = Trial::new(0);
    trial.disk.ignore_syncs();
    assert!(survive(trial).await.is_err());
}

#[tokio::test]
async fn a_running_store_agrees_with_the_model() {
    for seed in seeds().step_by(8) {
        let mut trial = Trial::new(seed);
        for step in 0..100 {
            trial.act().await.unwrap();
            assert!(Contents::read(&mut trial.store).await.unwrap() == *trial.latest(), "seed {seed}, step {step}");
        }
    }
}
