//! From the protocol header to `connection.open`. None of it goes through the log.

use std::net::SocketAddr;

use warren_state::{Client, Login};
use warren_wire::frame::{FRAME_MAX_MIN, PROTOCOL_HEADER};
use warren_wire::method::*;
use warren_wire::{AmqpError, Frame, FrameKind, PutFrames, ReplyCode, Table};

use super::connection::{close_method, unexpected_frame, unexpected_method};
use super::limits::{CHANNEL_MAX, FRAME_MAX, HANDSHAKE_FRAME_MAX};
use super::methods::name;
use super::{Credentials, Denial};

const CAPABILITIES: [&str; 9] = [
    "publisher_confirms",
    "exchange_exchange_bindings",
    "basic.nack",
    "consumer_cancel_notify",
    "connection.blocked",
    "consumer_priorities",
    "authentication_failure_close",
    "per_consumer_qos",
    "direct_reply_to",
];

pub struct Peer {
    pub address: SocketAddr,
    pub local_address: SocketAddr,
    pub tls: bool,
    /// The user that the client's verified certificate names.
    pub certified_user: Option<String>,
}

pub enum Step {
    /// Write the output, and read more.
    Wait,
    /// Call [`Handshake::admit`] or [`Handshake::deny`].
    Authenticate(Credentials),
    Open(Box<Login>),
}

/// The handshake is over, once the output has been written.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the client does not speak AMQP 0-9-1{0}")]
    Protocol(&'static str),
    #[error("the client closed the connection")]
    Withdrawn,
    #[error("login of user {0:?} refused: {1}")]
    Login(String, Denial),
    #[error("{:?}", .0.to_string())]
    Error(AmqpError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    Greeting,
    Starting,
    Tuning,
    Opening,
}

pub struct Handshake {
    pub output: Vec<u8>,
    stage: Stage,
    peer: Peer,
    cluster_name: String,
    heartbeat_seconds: u16,
    login: Login,
    client: Client,
}

impl Handshake {
    pub fn new(peer: Peer, cluster_name: String, heartbeat_seconds: u16) -> Self {
        let (peer_address, local_address) = (peer.address.to_string(), peer.local_address.to_string());
        let client = Client { peer_address, local_address, tls: peer.tls, ..Client::default() };
        let (output, login) = (Vec::new(), Login::default());
        Self { output, stage: Stage::Greeting, peer, cluster_name, heartbeat_seconds, login, client }
    }

    /// Takes what it can use from the front of `input`.
    pub fn receive(&mut self, input: &mut Vec<u8>) -> Result<Step, Refusal> {
        let mut rest = &input[..];
        let step = self.receive_from(&mut rest);
        input.drain(..input.len() - rest.len());
        step
    }

    fn receive_from(&mut self, input: &mut &[u8]) -> Result<Step, Refusal> {
        if self.stage == Stage::Greeting {
            let Some(header) = input.split_off(..PROTOCOL_HEADER.len()) else { return Ok(Step::Wait) };
            self.greet(header)?;
        }
        loop {
            let parsed = Frame::parse(input, HANDSHAKE_FRAME_MAX).map_err(|error| self.refuse(error.into()))?;
            let Some(frame) = parsed else { return Ok(Step::Wait) };
            *input = &input[frame.wire_bytes()..];
            let method = match (frame.kind, frame.channel) {
                (FrameKind::Heartbeat, 0) => continue,
                (FrameKind::Method, 0) => Method::parse(frame.payload).map_err(|error| self.refuse(error.into()))?,
                _ => return Err(self.refuse(unexpected_frame(frame))),
            };
            if let Method::ConnectionClose(_) = method {
                self.output.put_method(0, ConnectionCloseOk {});
                return Err(Refusal::Withdrawn);
            }
            match self.advance(method).map_err(|error| self.refuse(error.blaming(method.id())))? {
                Step::Wait => {}
                step => return Ok(step),
            }
        }
    }

    fn greet(&mut self, header: &[u8]) -> Result<(), Refusal> {
        // The second is AMQP 0-9, which old releases of py-amqp announce while they speak 0-9-1.
        if header != PROTOCOL_HEADER && header != b"AMQP\x01\x01\x00\x09" {
            self.output.extend_from_slice(PROTOCOL_HEADER);
            return Err(Refusal::Protocol(match header {
                [0x16, 0x03, ..] => ": it speaks TLS, and this port does not",
                [b'G', b'E', b'T', b' ', ..] => ": it speaks HTTP",
                [b'A', b'M', b'Q', b'P', _, 1, 0, 0] => ": it speaks AMQP 1.0",
                _ => "",
            }));
        }
        let capabilities: Table = CAPABILITIES.into_iter().map(|name| (name, true.into())).collect();
        let properties = Table::new()
            .with("capabilities", &capabilities)
            .with("cluster_name", self.cluster_name.as_str())
            .with("copyright", "Copyright the Warren project")
            .with("information", "Licensed under the Apache License 2.0")
            .with("platform", "Rust")
            .with("product", "Warren")
            .with("version", env!("CARGO_PKG_VERSION"));
        let start = ConnectionStart {
            version_major: 0,
            version_minor: 9,
            server_properties: properties.view(),
            mechanisms: LongString(Credentials::mechanisms(&self.peer).as_bytes()),
            locales: LongString(b"en_US"),
        };
        self.output.put_method(0, start);
        self.stage = Stage::Starting;
        Ok(())
    }

    fn advance(&mut self, method: Method) -> Result<Step, AmqpError> {
        match (self.stage, method) {
            (Stage::Starting, Method::ConnectionStartOk(start)) => {
                self.client.properties = start.client_properties.to_table();
                self.client.mechanism = String::from_utf8_lossy(start.mechanism).to_ascii_uppercase();
                let credentials = Credentials::parse(&self.client.mechanism, start.response.0, &self.peer)?;
                self.login.user = credentials.user.clone();
                Ok(Step::Authenticate(credentials))
            }
            (Stage::Tuning, Method::ConnectionTuneOk(ConnectionTuneOk { channel_max, frame_max, heartbeat })) => {
                check_tuning("frame_max", frame_max, FRAME_MAX_MIN, FRAME_MAX)?;
                check_tuning("channel_max", channel_max.into(), 1, CHANNEL_MAX.into())?;
                (self.client.frame_max, self.client.channel_max) = (frame_max, channel_max);
                self.client.heartbeat_seconds = heartbeat;
                self.stage = Stage::Opening;
                Ok(Step::Wait)
            }
            (Stage::Opening, Method::ConnectionOpen(open)) => {
                let (vhost, client) = (name(open.virtual_host)?, Some(std::mem::take(&mut self.client)));
                Ok(Step::Open(Box::new(Login { vhost, client, ..self.login.clone() })))
            }
            (Stage::Greeting | Stage::Starting, _) => Err(unexpected_method("starting")),
            (Stage::Tuning, _) => Err(unexpected_method("tuning")),
            (Stage::Opening, _) => Err(unexpected_method("opening")),
        }
    }

    pub fn admit(&mut self, user_revision: u64) {
        let tune = ConnectionTune { channel_max: CHANNEL_MAX, frame_max: FRAME_MAX, heartbeat: self.heartbeat_seconds };
        self.output.put_method(0, tune);
        self.login.user_revision = user_revision;
        self.stage = Stage::Tuning;
    }

    pub fn deny(&mut self, denial: Denial) -> Refusal {
        // The protocol has the server hang up without a word, unless the client asks for one.
        if self.client.can("authentication_failure_close") {
            let mechanism = &self.client.mechanism;
            let reason = format!("Login was refused using authentication mechanism {mechanism}: {denial}");
            self.refuse(ReplyCode::AccessRefused.because(reason));
        }
        Refusal::Login(self.login.user.to_string(), denial)
    }

    pub fn refuse(&mut self, error: AmqpError) -> Refusal {
        self.output.put_method(0, close_method(&error, &error.reply_text()));
        Refusal::Error(error)
    }
}

/// Zero asks for no limit at all.
fn check_tuning(field: &str, value: u32, min: u32, max: u32) -> Result<(), AmqpError> {
    let fault = match value {
        0 => format!("(no limit) is higher than the maximum allowed value ({max})"),
        _ if value > max => format!("is higher than the maximum allowed value ({max})"),
        _ if value < min => format!("is lower than the minimum allowed value ({min})"),
        _ => return Ok(()),
    };
    Err(ReplyCode::NotAllowed.because(format!("negotiated {field} = {value} {fault}")).blaming(ConnectionTune::ID))
}
