//! How far the move has come, and whether the user wants it to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use crate::definitions::Queue;

const LINE_EVERY: Duration = Duration::from_secs(1);
const STATUS_INTERRUPTED: i32 = 130;

pub struct Progress {
    pub moved: u64,
    pub expected: u64,
    last_line: Instant,
    moved_at_last_line: u64,
    is_interrupted: Arc<AtomicBool>,
}

impl Progress {
    /// From here on a first Ctrl-C or SIGTERM asks for a clean stop, and a second ends the process.
    pub fn start() -> std::io::Result<Self> {
        use tokio::signal::unix::{SignalKind, signal};
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let is_interrupted = Arc::new(AtomicBool::new(false));
        let flag = Arc::clone(&is_interrupted);
        tokio::spawn(async move {
            loop {
                tokio::select! {
                    _ = interrupt.recv() => {}
                    _ = terminate.recv() => {}
                }
                if flag.swap(true, Ordering::Relaxed) {
                    std::process::exit(STATUS_INTERRUPTED);
                }
                eprintln!("Finishing the messages on their way. Interrupting again may leave them in both brokers.");
            }
        });
        Ok(Self { moved: 0, expected: 0, last_line: Instant::now(), moved_at_last_line: 0, is_interrupted })
    }

    pub fn is_interrupted(&self) -> bool {
        self.is_interrupted.load(Ordering::Relaxed)
    }

    /// Prints a line if one is due.
    pub fn show(&mut self, queue: &Queue, blocked_by: Option<&str>) {
        let elapsed = self.last_line.elapsed();
        if elapsed < LINE_EVERY {
            return;
        }
        let (moved, expected) = (self.moved, self.expected.max(self.moved));
        let rate = (moved - self.moved_at_last_line) as f64 / elapsed.as_secs_f64();
        let blocked = blocked_by.map(|reason| format!("; the target is blocked: {reason:?}")).unwrap_or_default();
        eprintln!("{moved} of {expected} messages, {rate:.0}/s, now from {queue}{blocked}");
        (self.last_line, self.moved_at_last_line) = (Instant::now(), moved);
    }
}
