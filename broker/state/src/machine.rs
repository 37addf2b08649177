//! The state as a whole, and the way of an entry into it.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use serde::{Deserialize, Serialize};

use crate::batch::{Record, Records};
use crate::step::{Step, WORK_PER_ENTRY};
use crate::timeline::Timeline;
use crate::{
    Admin, ConnectionId, ENTRY_BYTES_MAX, Effects, Event, Lease, LeaseId, MessageRef, Name, Parked, System, Ticket,
    Time, User, Verdict, Vhost,
};

/// The newest rules that this program knows. A change to what `apply` does raises it, and asks
/// [`State::machine_version`] which rules hold.
pub const MACHINE_VERSION: u32 = 1;

const SNAPSHOT_FORMAT: u8 = 1;
/// Decoding passes each string through a buffer. Whoever submits a command keeps its strings within a frame's size.
const DECODE_BUFFER_BYTES: usize = 1 << 20;

#[derive(Clone, Copy, Debug)]
pub struct Entry<'a> {
    pub index: u64,
    pub lease: LeaseId,
    pub sequence: u64,
    pub time: Time,
    /// The bytes of any number of [`crate::Commands`], one after another.
    pub commands: &'a [u8],
}

/// Everything that clients can change. A clone is cheap and shares its memory with the original.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct State {
    index: u64,
    time: Time,
    digest: u64,
    raised_version: u32,
    bootstrapped: bool,
    last_ticket: Ticket,
    timeline: Timeline,
    pub(crate) leases: BTreeMap<LeaseId, Lease>,
    pub(crate) cluster_name: Option<Name>,
    pub(crate) users: OrdMap<Name, Arc<User>>,
    pub(crate) vhosts: OrdMap<Name, Arc<Vhost>>,
    /// The virtual host of each connection.
    pub(crate) connections: OrdMap<ConnectionId, Name>,
    /// Virtual hosts by their next deadline, so that an entry costs nothing for those it does not touch.
    pub(crate) deadlines: OrdSet<(Time, Name)>,
    /// Virtual hosts with parked messages.
    pub(crate) parking: OrdSet<Name>,
}

impl State {
    /// Depends on nothing but the state and the entry, and takes any bytes without a panic.
    pub fn apply(&mut self, entry: Entry, effects: &mut Effects) -> Verdict {
        self.index = entry.index;
        self.time = self.time.max(entry.time).min(Time(i64::MAX as u64));
        self.timeline.record(entry.index, self.time);
        let mut step = Step::new(entry.index, self.time, self.digest, self.last_ticket, effects);
        self.run_timers(&mut step);
        // A batch is resent whole, so a large one gets further each time.
        step.work_left = (entry.commands.len() / 2).clamp(WORK_PER_ENTRY, 4 * WORK_PER_ENTRY);
        let verdict = match self.admit(entry.lease, entry.sequence) {
            Ok(_) if entry.commands.len() > ENTRY_BYTES_MAX => self.advance(entry.lease, None),
            Ok(applied_bytes) => {
                let stopped_at = self.run(&mut step, entry, applied_bytes);
                self.advance(entry.lease, stopped_at)
            }
            Err(verdict) => verdict,
        };
        (self.digest, self.last_ticket) = (step.digest, step.last_ticket);
        verdict
    }

    /// Returns where it stopped, unless that is the end.
    fn run(&mut self, step: &mut Step, Entry { lease, commands, .. }: Entry, applied_bytes: usize) -> Option<usize> {
        let (mut records, mut from) = (Records::new(commands), None);
        while step.work_left > 0 {
            match (records.next()?, from) {
                (Record::From { serial, channel }, _) => {
                    from = self.leases.contains_key(&lease).then_some(ConnectionId { lease, serial }.channel(channel));
                }
                _ if records.offset() <= applied_bytes => {}
                (Record::System(command), _) => self.run_system(step, *command),
                (Record::Route { vhost, ticket, carried }, _) => {
                    self.in_vhost(step, vhost, |vhost, step| vhost.reroute(step, ticket, carried));
                }
                (Record::OnChannel(first), Some(channel)) => {
                    let Some(vhost) = self.connections.get(&channel.connection).cloned() else { continue };
                    let run = std::iter::once(first).chain(std::iter::from_fn(|| records.next_on_channel()));
                    self.in_vhost(step, &vhost, |vhost, step| vhost.run_channel(step, channel, run));
                }
                (Record::Connection(request), Some(from)) => self.run_connection(step, from.connection, request),
                (Record::Admin(change), Some(from)) => {
                    let answer = self.administer(step, *change).map_err(Box::new);
                    step.tell(from, Event::Answer(answer));
                }
                (_, None) => {}
            }
        }
        Some(records.offset()).filter(|&offset| offset < commands.len())
    }

    fn run_system(&mut self, step: &mut Step, command: System) {
        match command {
            System::Tick => {}
            System::RegisterLease { seat, nonce, machine_version } => {
                self.register_lease(step, Lease { seat, nonce, machine_version, ..Lease::default() });
            }
            System::EndLease(lease) => self.end_lease(step, lease),
            System::SetAlarms { lease, alarms } => {
                self.leases.entry(lease).and_modify(|lease| lease.alarms = alarms);
            }
            System::RaiseMachineVersion(version) => self.raised_version = self.raised_version.max(version),
            System::Bootstrap(change) => self.bootstrap(step, change),
        }
    }

    pub(crate) fn bootstrap(&mut self, step: &mut Step, change: Admin) {
        self.bootstrapped = self.bootstrapped || self.administer(step, change).is_ok();
    }

    /// Changes a state that belongs to no running cluster.
    pub(crate) fn offline(&mut self, change: impl FnOnce(&mut Self, &mut Step)) {
        let mut effects = Effects::default();
        let mut step = Step::new(self.index, self.time, self.digest, self.last_ticket, &mut effects);
        step.work_left = usize::MAX;
        change(self, &mut step);
        self.last_ticket = step.last_ticket;
    }

    fn run_timers(&mut self, step: &mut Step) {
        let due = self.deadlines.iter().take_while(|(deadline, _)| *deadline <= step.now);
        for name in due.map(|(_, name)| name.clone()).collect::<Vec<_>>() {
            self.in_vhost(step, &name, Vhost::run_timers);
        }
    }

    /// The one way to change a virtual host: afterwards its queues are served and the indexes here are right.
    pub(crate) fn in_vhost<R>(
        &mut self,
        step: &mut Step,
        name: &str,
        change: impl FnOnce(&mut Vhost, &mut Step) -> R,
    ) -> Option<R> {
        let vhost = Arc::make_mut(self.vhosts.get_mut(name)?);
        let (deadline, parked) = (vhost.next_deadline(), vhost.has_parked());
        let result = change(vhost, step);
        vhost.serve_stirred(step);
        if deadline != vhost.next_deadline() {
            self.deadlines.remove(&(deadline, vhost.name.clone()));
            if vhost.next_deadline() != Time::NEVER {
                self.deadlines.insert((vhost.next_deadline(), vhost.name.clone()));
            }
        }
        match (parked, vhost.has_parked()) {
            (false, true) => drop(self.parking.insert(vhost.name.clone())),
            (true, false) => drop(self.parking.remove(name)),
            _ => {}
        }
        Some(result)
    }

    /// The index of the last entry applied.
    pub fn index(&self) -> u64 {
        self.index
    }

    pub fn time(&self) -> Time {
        self.time
    }

    /// Equal on all replicas at the same index, unless one has drifted.
    pub fn digest(&self) -> u64 {
        self.digest
    }

    pub fn machine_version(&self) -> u32 {
        self.raised_version.max(1)
    }

    pub fn is_bootstrapped(&self) -> bool {
        self.bootstrapped
    }

    /// When an entry, if only a [`System::Tick`], is needed next.
    pub fn next_deadline(&self) -> Option<Time> {
        self.deadlines.get_min().map(|(deadline, _)| *deadline)
    }

    /// When the message entered its queue: up to a second, plus 2% of its age, too early.
    pub fn time_of(&self, message: MessageRef) -> Time {
        self.timeline.time_of(message.index()).unwrap_or(self.time)
    }

    pub fn message_count(&self) -> u64 {
        self.vhosts().map(Vhost::message_count).sum()
    }

    /// That of the message that was parked last.
    pub fn last_ticket(&self) -> Ticket {
        self.last_ticket
    }

    pub fn has_parked(&self) -> bool {
        !self.parking.is_empty()
    }

    /// The first `limit` messages that wait for the leader to reroute them, with their virtual hosts.
    pub fn first_parked(&self, limit: usize) -> Vec<(Name, Parked)> {
        let vhosts = self.parking.iter().filter_map(|name| self.vhosts.get(name));
        let mut parked: Vec<_> =
            vhosts.flat_map(|vhost| vhost.parked().take(limit).map(|job| (vhost.name.clone(), job.clone()))).collect();
        parked.sort_by_key(|(_, job)| job.ticket);
        parked.truncate(limit);
        parked
    }

    /// Every message that may still be delivered or rerouted, in no order and with repeats.
    pub fn live_messages(&self) -> impl Iterator<Item = MessageRef> {
        self.vhosts.values().flat_map(|vhost| vhost.live_messages())
    }

    pub fn vhost(&self, name: &str) -> Option<&Vhost> {
        self.vhosts.get(name).map(Arc::as_ref)
    }

    pub fn vhosts(&self) -> impl Iterator<Item = &Vhost> {
        self.vhosts.values().map(Arc::as_ref)
    }

    pub fn user(&self, name: &str) -> Option<&User> {
        self.users.get(name).map(Arc::as_ref)
    }

    pub fn users(&self) -> impl Iterator<Item = &User> {
        self.users.values().map(Arc::as_ref)
    }

    pub fn cluster_name(&self) -> &str {
        self.cluster_name.as_deref().unwrap_or("warren")
    }

    /// Writes in small pieces: pass a buffered writer.
    pub fn encode(&self, mut out: impl io::Write) -> io::Result<()> {
        out.write_all(&[SNAPSHOT_FORMAT])?;
        postcard::to_io(self, out).map(drop).map_err(io::Error::other)
    }

    /// Reads in small pieces: pass a buffered reader.
    pub fn decode(mut input: impl io::Read) -> io::Result<Self> {
        let mut format = [0];
        input.read_exact(&mut format)?;
        if format != [SNAPSHOT_FORMAT] {
            let reason = format!("the snapshot has format {}, and this Warren reads {SNAPSHOT_FORMAT}", format[0]);
            return Err(io::Error::new(io::ErrorKind::Unsupported, reason));
        }
        let decoded = postcard::from_io((input, &mut vec![0; DECODE_BUFFER_BYTES])).map(|(state, _)| state);
        decoded.map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))
    }
}
