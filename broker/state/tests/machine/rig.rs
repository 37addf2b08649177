//! A state, the log that it was made from, and one client.

use warren_state::*;
use warren_wire::{Properties, Table, Value};

pub struct Rig {
    pub state: State,
    pub log: Vec<Vec<u8>>,
    pub now: u64,
    pub channel: ChannelId,
    /// What the client has been told and has not looked at.
    pub events: Vec<Event>,
}

pub fn table<const N: usize>(fields: [(&str, Value); N]) -> Table {
    fields.into_iter().collect()
}

pub fn dying_into(queue: &str) -> Table {
    table([("x-dead-letter-exchange", "".into()), ("x-dead-letter-routing-key", queue.into())])
}

pub fn with_headers(headers: &Table) -> Properties<'_> {
    Properties { headers: Some(headers.view()), ..Properties::default() }
}

pub fn login() -> Login {
    Login { vhost: "/".into(), user: "guest".into(), user_revision: 1, client: Some(Client::default()) }
}

impl Rig {
    pub fn new() -> Self {
        let channel = ConnectionId { lease: LeaseId::NONE, serial: 1 }.channel(1);
        let mut rig =
            Self { state: State::default(), log: vec![Vec::new()], now: 1_000_000, channel, events: Vec::new() };
        rig.system(&System::Bootstrap(Admin::first_user("guest", Password::default())));
        rig.restart_node();
        rig
    }

    /// Takes a new lease, which ends the old one, and connects again.
    pub fn restart_node(&mut self) {
        let index = self.log.len() as u64;
        self.system(&System::RegisterLease { seat: 1, nonce: index, machine_version: MACHINE_VERSION });
        self.channel.connection.lease = LeaseId(index);
        self.submit(|commands, channel| {
            commands.connection(channel.connection, &ConnectionRequest::Open(login().into()));
            commands.request(channel, &Request::Open);
        });
        self.events.clear();
    }

    pub fn apply(&mut self, lease: LeaseId, sequence: u64, commands: &[u8]) -> Verdict {
        let mut effects = Effects::new(self.channel.connection.lease);
        let entry = Entry { index: self.log.len() as u64, lease, sequence, time: Time(self.now), commands };
        let verdict = self.state.apply(entry, &mut effects);
        self.log.push(commands.to_vec());
        self.events.extend(effects.list.into_iter().map(|(_, effect)| effect.event));
        verdict
    }

    pub fn system(&mut self, command: &System) {
        let mut commands = Commands::new();
        commands.system(command);
        self.apply(LeaseId::NONE, 0, commands.as_bytes());
    }

    pub fn submit(&mut self, write: impl FnOnce(&mut Commands, ChannelId)) {
        let (mut commands, lease) = (Commands::new(), self.channel.connection.lease);
        write(&mut commands, self.channel);
        self.apply(lease, self.state.lease(lease).map_or(0, |lease| lease.next_sequence), commands.as_bytes());
    }

    pub fn stored(&self, message: MessageRef) -> &[u8] {
        &self.log[message.index() as usize][message.offset() as usize..][..message.stored_bytes() as usize]
    }

    /// What the leader would propose for the messages that are parked now.
    pub fn routes(&self) -> Vec<u8> {
        let mut commands = Commands::new();
        for (vhost, parked) in self.state.first_parked(usize::MAX) {
            commands.route(&vhost, &parked, self.stored(parked.queued.message), Time(self.now));
        }
        commands.as_bytes().to_vec()
    }

    /// Lets time pass, and does the leader's work until none is left.
    pub fn wait(&mut self, ms: u64) {
        self.now += ms;
        while self.state.has_parked() || self.state.next_deadline().is_some_and(|due| due.0 <= self.now) {
            self.apply(LeaseId::NONE, 0, &self.routes());
        }
    }

    pub fn ask(&mut self, request: Request) -> Event {
        let told = self.events.len();
        self.submit(|commands, channel| commands.request(channel, &request));
        let answer = self.events[told..].iter().position(|event| matches!(event, Event::Reply(_) | Event::Closed(_)));
        self.events.remove(told + answer.expect("a request is answered"))
    }

    pub fn administer(&mut self, change: impl Into<Admin>) {
        self.submit(|commands, channel| commands.admin(channel.connection, &change.into()));
        assert!(matches!(self.events.pop(), Some(Event::Answer(Ok(_)))));
    }

    pub fn declare(&mut self, name: &str, arguments: Table) {
        let declare = DeclareQueue { name: name.into(), durable: true, arguments, ..DeclareQueue::default() };
        let answer = self.ask(Request::Topology(Topology::DeclareQueue(declare)));
        assert!(matches!(answer, Event::Reply(_)), "{answer:?}");
    }

    /// Says whether it was confirmed.
    pub fn publish_to(&mut self, exchange: &str, key: &str, body: &str, properties: Properties) -> bool {
        let (marks, properties) = (Marks::check(&properties).unwrap(), properties.to_vec());
        let (exchange, routing_key, body) = (exchange.as_bytes(), key.as_bytes(), body.as_bytes());
        let message = Message { marks, exchange, routing_key, properties: &properties, body };
        self.submit(|commands, channel| {
            commands.publish(channel, PublishOptions { mandatory: false, confirm: true }, &message)
        });
        let confirm = self.events.extract_if(.., |event| matches!(event, Event::Confirm { .. })).next();
        confirm == Some(Event::Confirm { count: 1, accepted: true })
    }

    pub fn publish(&mut self, queue: &str, body: &str) -> bool {
        self.publish_to("", queue, body, Properties::default())
    }

    pub fn get(&mut self, queue: &str) -> Delivery {
        match self.ask(Request::Get { queue: queue.into(), no_ack: false }) {
            Event::Reply(Reply::Got { delivery, .. }) => delivery,
            other => panic!("{queue} gave {other:?}"),
        }
    }

    pub fn settle(&mut self, delivery: Delivery, outcome: Outcome) {
        self.submit(|commands, channel| {
            commands.settle(channel, Tags::Each { first: delivery.tag, last: delivery.tag }, outcome)
        });
    }

    pub fn get_and(&mut self, queue: &str, outcome: Outcome) -> Delivery {
        let delivery = self.get(queue);
        self.settle(delivery, outcome);
        delivery
    }

    pub fn vhost(&self) -> &Vhost {
        self.state.vhost("/").unwrap()
    }

    pub fn queue(&self, name: &str) -> &Queue {
        self.vhost().queue(name).unwrap()
    }

    /// The bodies, in the order of delivery.
    pub fn ready(&self, queue: &str) -> Vec<&str> {
        let body = |queued: Queued| str::from_utf8(Message::parse(self.stored(queued.message)).unwrap().body).unwrap();
        self.queue(queue).ready_after(None).map(body).collect()
    }
}
