//! Decides what goes wrong, and when.

use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::json;
use tokio::time::Instant;

use crate::history::record;
use crate::machine::End;
use crate::{World, random};

const DAY_MS: i64 = 86_400_000;
const CRASHES: [End; 5] = [End::Stop, End::Kill, End::PowerCut, End::PowerCutWhileWriting, End::FailedSync];

pub async fn inject(world: &World, time: Duration) {
    let (began, wrong_clock) = (Instant::now(), &world.machines[random::place(3)].clock);
    // Warren promises nothing if a second node loses data before the first has been repaired.
    let mut may_lose_data = true;
    while began.elapsed() < time {
        random::pause(100..2500).await;
        let leader = world.machines.iter().find_map(|machine| machine.node()?.status().leader);
        let one = leader.filter(|_| random::percent(50)).map_or(random::place(3), |seat| seat as usize - 1);
        let (next, last, crash) = ((one + 1) % 3, (one + 2) % 3, CRASHES[random::place(CRASHES.len())]);
        let end = |end, places: &[usize]| {
            places.iter().for_each(|&place| world.machines[place].end(end));
            format!("{end:?} at {places:?}")
        };
        let cut = |ways: &[(usize, usize)]| {
            *world.network.cuts.lock() = ways.iter().copied().collect();
            format!("cut {ways:?}")
        };
        let what = match random::within(0..16) {
            0..3 => end(crash, &[one]),
            3 => end(crash, &[one, next]),
            4 => end(End::PowerCut, &[one, next, last]),
            5 | 6 if may_lose_data && world.is_whole() => {
                may_lose_data = false;
                end(if random::percent(50) { End::Wipe } else { End::Damage }, &[one])
            }
            7 => cut(&[(one, next), (next, one), (one, last), (last, one)]),
            8 => cut(&[(one, next), (next, one)]),
            9 if random::percent(50) => cut(&[(one, next), (one, last)]),
            9 => cut(&[(next, one), (last, one)]),
            10 => {
                world.network.trouble.store(random::within(1..10), Ordering::Relaxed);
                "a troubled network".into()
            }
            11 => {
                wrong_clock.error_ms.store([-DAY_MS, -5000, 5000, DAY_MS][random::place(4)], Ordering::Relaxed);
                "a clock jumps".into()
            }
            _ => heal(world),
        };
        tracing::info!(target: "warren", "fault: {what}");
        record(json!({"event": "fault", "what": what}));
    }
    heal(world);
}

fn heal(world: &World) -> String {
    world.network.cuts.lock().clear();
    world.network.trouble.store(0, Ordering::Relaxed);
    "the network heals".into()
}
