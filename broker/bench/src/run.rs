//! What the clients of one run share.

use std::cell::{Cell, RefCell};

use tokio::sync::{Notify, oneshot, watch};
use warren_client::{Address, Connection, Error};

use crate::Options;
use crate::bodies::Bodies;
use crate::clock::Clock;
use crate::tally::Tally;
use crate::topology::Topology;

pub struct Run {
    pub options: Options,
    pub topology: Topology,
    pub clock: Clock,
    pub bodies: RefCell<Bodies>,
    pub tally: RefCell<Tally>,
    /// Subscriptions that the broker has yet to grant.
    pub subscribing: Cell<usize>,
    /// Tells the supervisor that a subscription was granted, or that the last delivery is in.
    pub milestone: Notify,
    /// Present during a timed measurement, which dropping it ends.
    pub end_early: Cell<Option<oneshot::Sender<()>>>,
    /// Tells publishers to send no more, and to finish once they have all their answers.
    pub is_time_up: Cell<bool>,
    /// Tells consumers to finish.
    pub is_over: watch::Sender<bool>,
}

impl Run {
    pub fn new(options: Options) -> Self {
        Self {
            topology: Topology::new(&options),
            clock: Clock::new(),
            bodies: RefCell::new(Bodies::new(options.size as usize)),
            tally: RefCell::default(),
            subscribing: Cell::new(0),
            milestone: Notify::new(),
            end_early: Cell::new(None),
            is_time_up: Cell::new(false),
            is_over: watch::Sender::new(false),
            options,
        }
    }
}

pub async fn connect(address: &Address) -> Result<Connection, Error> {
    Connection::open(address, "warren bench").await
}
