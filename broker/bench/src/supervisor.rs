//! The course of a run: set up, warm up, measure, wind down, clean up.

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tokio::time::{self, Instant, Interval, MissedTickBehavior};
use warren_client::Connection;

use crate::pace::Schedule;
use crate::report::{Rates, Report};
use crate::run::{self, Run};
use crate::tally::Counts;
use crate::{Options, churn, consumer, publisher};

/// How long deliveries may trail the last confirm of a paced run, and still count toward its latencies.
const STRAGGLER_TIME: Duration = Duration::from_millis(500);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

pub async fn measure(options: Options) -> anyhow::Result<Report> {
    let run = Rc::new(Run::new(options));
    let mut connection = run::connect(run.options.declare_address()).await?;
    let measuring = async {
        let declaring = run.topology.declare(&mut connection).await.context("cannot declare the queues")?;
        connection.close().await?;
        Supervisor::new(Rc::clone(&run)).measure(declaring).await
    };
    let report = tokio::select! {
        report = measuring => report,
        error = interruption(&run) => Err(error),
    };
    if run.options.queue.is_some() {
        return report;
    }
    let cleaned = tokio::select! {
        cleaned = clean_up(&run) => cleaned,
        error = interruption(&run) => Err(error),
    };
    if let Err(error) = cleaned {
        eprintln!("The queues named {}* may be left: {error}", run.topology.name);
    }
    report
}

/// Ctrl-C ends a timed measurement early. At any other moment it abandons the run.
async fn interruption(run: &Run) -> anyhow::Error {
    loop {
        if let Err(error) = tokio::signal::ctrl_c().await {
            return error.into();
        }
        match run.end_early.take() {
            Some(end) => drop(end),
            None => return anyhow::anyhow!("interrupted"),
        }
    }
}

async fn clean_up(run: &Run) -> anyhow::Result<()> {
    let mut connection = run::connect(run.options.declare_address()).await?;
    run.topology.delete(&mut connection).await?;
    Ok(connection.close().await?)
}

/// Each client hands its connection back, so that closing it is no part of what is measured.
type Clients = JoinSet<anyhow::Result<Option<Connection>>>;

struct Supervisor {
    run: Rc<Run>,
    publishers: Clients,
    consumers: Clients,
    to_close: Vec<Connection>,
    progress: Progress,
}

impl Supervisor {
    fn new(run: Rc<Run>) -> Self {
        let progress = Progress::new();
        Self { run, publishers: JoinSet::new(), consumers: JoinSet::new(), to_close: Vec::new(), progress }
    }

    async fn measure(mut self, declaring: Duration) -> anyhow::Result<Report> {
        let run = Rc::clone(&self.run);
        let mut start = self.start_clients().await?;
        if run.options.messages.is_some() {
            let has_all = |run: &Run| run.tally.borrow().counts.delivered >= run.options.deliveries_wanted();
            self.wait_until(|this| this.publishers.is_empty() && has_all(&this.run)).await?;
        } else {
            if !run.options.warmup.is_zero() {
                eprintln!("Warming up.");
                self.wait_for(run.options.warmup).await?;
                run.tally.take();
                self.progress = Progress::new();
                start = Instant::now();
            }
            let (end, ended) = oneshot::channel();
            run.end_early.set(Some(end));
            eprintln!("Measuring.");
            tokio::select! {
                waited = self.wait_for(run.options.duration) => waited?,
                _ = ended => {}
            }
            run.end_early.take();
        }
        let (measured, counts) = (start.elapsed(), run.tally.borrow().counts);
        // Latencies are still recorded from here on: the slowest messages are the ones not yet answered.
        self.wind_down().await?;
        Ok(Report::new(measured, counts, &run.tally.borrow(), declaring))
    }

    /// Returns when the load began.
    async fn start_clients(&mut self) -> anyhow::Result<Instant> {
        let run = Rc::clone(&self.run);
        for number in 0..run.options.idle_connections as usize {
            self.to_close.push(run::connect(run.options.publisher_address(number)).await?);
        }
        let consumers = consumer::prepare_all(&run).await?;
        let mut publishers = Vec::new();
        for number in (0..run.options.publishers.into()).filter(|_| run.options.churn.is_none()) {
            publishers.push(publisher::prepare(&run, number).await?);
        }

        self.progress = Progress::new();
        for consumer in consumers {
            let run = Rc::clone(&run);
            self.consumers.spawn_local(async move { consumer.consume(&run).await.map(Some) });
        }
        // A drain begins with its first subscription; any other load, once its consumers are all in place.
        if run.options.publishers > 0 {
            self.wait_until(|this| this.run.subscribing.get() == 0).await?;
            self.start_publishers(publishers);
        }
        Ok(Instant::now())
    }

    fn start_publishers(&mut self, publishers: Vec<publisher::Ready>) {
        let Run { options, clock, .. } = &*self.run;
        let start_ns = clock.now_ns();
        let schedule = options.rate.map(|per_second| Schedule::new(start_ns, per_second));
        let pace = schedule.map(|schedule| (schedule, schedule.ticks(*clock)));
        for ready in publishers {
            let (run, pace) = (Rc::clone(&self.run), pace.clone());
            self.publishers.spawn_local(async move { publisher::publish(&run, ready, start_ns, pace).await.map(Some) });
        }
        let Some(what) = options.churn else { return };
        for number in 0..options.publishers.into() {
            let run = Rc::clone(&self.run);
            self.publishers.spawn_local(async move { Ok(churn::churn(&run, what, number).await.map(|()| None)?) });
        }
    }

    async fn wind_down(&mut self) -> anyhow::Result<()> {
        self.run.is_time_up.set(true);
        self.wait_until(|this| this.publishers.is_empty()).await?;
        if self.run.options.rate.is_some() && !self.consumers.is_empty() {
            self.wait_for(STRAGGLER_TIME).await?;
        }
        self.run.is_over.send_replace(true);
        self.wait_until(|this| this.consumers.is_empty()).await?;
        for connection in self.to_close.drain(..) {
            let closed = time::timeout(self.run.options.patience, connection.close()).await;
            closed.context("the broker did not answer a close")??;
        }
        Ok(())
    }

    async fn wait_for(&mut self, time: Duration) -> anyhow::Result<()> {
        let watching = async {
            loop {
                self.watch().await?;
            }
        };
        time::timeout(time, watching).await.unwrap_or(Ok(()))
    }

    async fn wait_until(&mut self, is_reached: impl Fn(&Self) -> bool) -> anyhow::Result<()> {
        let options = &self.run.options;
        let held_back_ms = options.delay.max(options.expire_at).unwrap_or(0);
        let patience = options.patience + Duration::from_millis(held_back_ms.into());
        while !is_reached(self) {
            self.watch().await?;
            let Counts { published, confirmed, delivered, .. } = self.progress.counts;
            ensure!(
                self.progress.last_change.elapsed() < patience,
                "nothing has moved for {patience:?}, with {published} published, {confirmed} confirmed and \
                 {delivered} delivered"
            );
        }
        Ok(())
    }

    /// Waits for one thing to happen.
    async fn watch(&mut self) -> anyhow::Result<()> {
        let (who, finished) = tokio::select! {
            Some(finished) = self.publishers.join_next() => ("a publisher", finished),
            Some(finished) = self.consumers.join_next() => ("a consumer", finished),
            () = self.run.milestone.notified() => {
                self.progress.last_change = Instant::now();
                return Ok(());
            }
            _ = self.progress.timer.tick() => {
                self.progress.print(self.run.tally.borrow().counts);
                return Ok(());
            }
        };
        match finished? {
            Ok(connection) => self.to_close.extend(connection),
            Err(error) => bail!("{who} failed: {error}"),
        }
        self.progress.last_change = Instant::now();
        Ok(())
    }
}

struct Progress {
    timer: Interval,
    start: Instant,
    last_line: Instant,
    last_change: Instant,
    counts: Counts,
}

impl Progress {
    fn new() -> Self {
        let start = Instant::now();
        let mut timer = time::interval_at(start + PROGRESS_EVERY, PROGRESS_EVERY);
        timer.set_missed_tick_behavior(MissedTickBehavior::Delay);
        Self { timer, start, last_line: start, last_change: start, counts: Counts::default() }
    }

    fn print(&mut self, counts: Counts) {
        let now = Instant::now();
        eprintln!(
            "{:>5.0} s  {}",
            (now - self.start).as_secs_f64(),
            Rates::between(self.counts, counts, now - self.last_line)
        );
        if counts != self.counts {
            self.last_change = now;
        }
        (self.counts, self.last_line) = (counts, now);
    }
}
