//! All randomness in the process, from one seed.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

static STATE: AtomicU64 = AtomicU64::new(0);

pub fn seed(seed: u64) {
    STATE.store(seed, Ordering::Relaxed);
    STATE.store(next(), Ordering::Relaxed);
}

/// SplitMix64. A library's generator would need a lock, and seeding it would come back here.
pub fn next() -> u64 {
    let mixed = STATE.fetch_add(0x9e37_79b9_7f4a_7c15, Ordering::Relaxed);
    let mixed = (mixed ^ mixed >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let mixed = (mixed ^ mixed >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    mixed ^ mixed >> 31
}

pub fn within(range: Range<u64>) -> u64 {
    range.start + next() % (range.end - range.start)
}

pub fn place(count: usize) -> usize {
    within(0..count as u64) as usize
}

pub fn percent(chance: u64) -> bool {
    within(0..100) < chance
}

pub async fn pause(ms: Range<u64>) {
    tokio::time::sleep(Duration::from_millis(within(ms))).await;
}

/// Takes the place of the C library's function, from which openraft, tokio and hash maps seed their own generators.
#[expect(unsafe_code, reason = "it is how C is called")]
#[unsafe(no_mangle)]
unsafe extern "C" fn getrandom(buffer: *mut u8, len: usize, _flags: u32) -> isize {
    // SAFETY: the caller passes `len` writable bytes.
    (0..len).for_each(|place| unsafe { buffer.add(place).write(next() as u8) });
    len.cast_signed()
}
