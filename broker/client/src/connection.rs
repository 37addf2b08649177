//! The socket between an inbox and an outbox.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::AsyncWrite;
use tokio_util::io::poll_read_buf;
use warren_wire::frame::FRAME_MAX_MIN;
use warren_wire::method::{
    ChannelOpen, ConnectionClose, ConnectionOpen, ConnectionStartOk, ConnectionTuneOk, Encode, LongString,
};
use warren_wire::{Method, Table};

use crate::socket::{self, Socket};
use crate::{Address, CHANNEL, Error, Event, FRAME_MAX, Inbox, Outbox};

const OPEN_TIMEOUT: Duration = Duration::from_secs(30);
const REPLY_SUCCESS: u16 = 200;

/// A connection with one open channel. It turns heartbeats off, since nothing runs while its owner is not waiting.
pub struct Connection {
    pub inbox: Inbox,
    pub outbox: Outbox,
    socket: Box<dyn Socket>,
}

impl Connection {
    /// `purpose` is the name under which the broker lists the connection.
    pub async fn open(address: &Address, purpose: &str) -> Result<Self, Error> {
        let opening = async {
            let socket = socket::connect(address).await?;
            let mut connection = Self { inbox: Inbox::default(), outbox: Outbox::new(), socket };
            connection.log_in(address, purpose).await?;
            Ok(connection)
        };
        let opened = tokio::time::timeout(OPEN_TIMEOUT, opening).await.unwrap_or(Err(Error::TimedOut));
        opened.map_err(|cause| Error::Connect { address: address.to_string(), cause: Box::new(cause) })
    }

    async fn log_in(&mut self, address: &Address, purpose: &str) -> Result<(), Error> {
        self.event().await?;
        let capabilities =
            ["authentication_failure_close", "basic.nack", "connection.blocked", "consumer_cancel_notify"];
        let capabilities: Table = capabilities.into_iter().map(|name| (name, true.into())).collect();
        let properties =
            Table::new().with("product", "Warren").with("connection_name", purpose).with("capabilities", &capabilities);
        self.outbox.send_control(ConnectionStartOk {
            client_properties: properties.view(),
            mechanism: b"PLAIN",
            response: LongString(format!("\0{}\0{}", address.user, address.password).as_bytes()),
            locale: b"en_US",
        });
        let frame_max = match self.event().await?.method {
            Method::ConnectionTune(tune) if tune.frame_max == 0 => FRAME_MAX,
            Method::ConnectionTune(tune) => tune.frame_max.clamp(FRAME_MAX_MIN, FRAME_MAX),
            other => return Err(Error::Unexpected(other.name())),
        };
        self.outbox.frame_max = frame_max;
        self.outbox.send_control(ConnectionTuneOk { channel_max: CHANNEL, frame_max, heartbeat: 0 });
        self.outbox.send_control(ConnectionOpen { virtual_host: address.virtual_host.as_bytes() });
        self.event().await?;
        self.call(ChannelOpen {}).await.map(drop)
    }

    /// Sends a method and waits for its reply. Only for a channel on which nothing else is on its way.
    pub async fn call(&mut self, method: impl Encode) -> Result<Method<'_>, Error> {
        self.outbox.send(method);
        Ok(self.event().await?.method)
    }

    /// Waits for one event. Loops that care for speed drain the inbox after each [`Self::transfer`] instead.
    pub async fn event(&mut self) -> Result<Event<'_>, Error> {
        while !self.inbox.has_event()? {
            self.transfer().await?;
        }
        Ok(self.inbox.next_event()?.expect("the inbox has an event"))
    }

    /// Writes and reads at once, until more bytes are in the inbox or the outbox has just become empty.
    /// It can be cancelled without loss.
    pub async fn transfer(&mut self) -> Result<(), Error> {
        let had_output = !self.outbox.unwritten().is_empty();
        poll_fn(|context| {
            let written = self.poll_write(context);
            // A broker that refuses something says why and hangs up. Its words matter more than the failed write.
            match (poll_read_buf(Pin::new(&mut self.socket), context, self.inbox.make_room())?, written) {
                (Poll::Ready(0), _) => Poll::Ready(Err(Error::HungUp)),
                (Poll::Ready(_), _) => Poll::Ready(Ok(())),
                (Poll::Pending, Poll::Ready(result)) if had_output || result.is_err() => Poll::Ready(result),
                (Poll::Pending, _) => Poll::Pending,
            }
        })
        .await
    }

    fn poll_write(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Error>> {
        while !self.outbox.unwritten().is_empty() {
            match ready!(Pin::new(&mut self.socket).poll_write(context, self.outbox.unwritten()))? {
                0 => return Poll::Ready(Err(Error::HungUp)),
                bytes => self.outbox.mark_written(bytes),
            }
        }
        Pin::new(&mut self.socket).poll_flush(context).map_err(Error::from)
    }

    /// Returns once the broker has handled everything sent before. Events still on their way are dropped.
    pub async fn close(mut self) -> Result<(), Error> {
        self.outbox.send_control(ConnectionClose { reply_code: REPLY_SUCCESS, ..Default::default() });
        while !matches!(self.event().await?.method, Method::ConnectionCloseOk(_)) {}
        Ok(())
    }
}
