//! Takes a client through the handshake.

use std::io;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use warren_cluster::{Node, Session, Unavailable};
use warren_state::{Login, User};
use warren_wire::method::ConnectionOpen;
use warren_wire::{AmqpError, ReplyCode};

use super::input::Input;
use super::{Server, Socket};
use crate::protocol::{Credentials, Denial, Handshake, Peer, Refusal, Step};

/// The ports open before the node can serve. A client that was started along with it waits for so long.
const STARTING_TIME: Duration = Duration::from_secs(3);

pub struct Greeted {
    pub login: Box<Login>,
    /// If the log is sure to admit the login, so that the client need not wait for that.
    pub admitted: Option<User>,
    pub session: Session,
    pub permit: OwnedSemaphorePermit,
}

/// Returns `None` if the client has been refused.
pub async fn greet(
    socket: &mut impl Socket,
    input: &mut Input,
    peer: Peer,
    server: &Server,
) -> io::Result<Option<Greeted>> {
    let Server { node, options, .. } = server;
    if node.readiness() == Err(Unavailable::Starting) {
        let _ = timeout(STARTING_TIME, node.ready()).await;
    }
    let admits_guest = options.guest_from_anywhere || peer.address.ip().is_loopback();
    let cluster_name = node.read(|state| state.cluster_name().to_owned());
    let mut handshake = Handshake::new(peer, cluster_name, options.heartbeat_seconds);
    let outcome = loop {
        match handshake.receive(&mut input.bytes) {
            Ok(Step::Wait) => {
                send(socket, &mut handshake).await?;
                input.read(socket).await?;
            }
            Ok(Step::Authenticate(credentials)) => match authenticate(node, &credentials, admits_guest).await {
                Ok(Ok(user_revision)) => handshake.admit(user_revision),
                Ok(Err(denial)) => break Err(handshake.deny(denial)),
                Err(reason) => break Err(handshake.refuse(forced(reason))),
            },
            Ok(Step::Open(login)) => break enter(server, login).await.map_err(|error| handshake.refuse(error)),
            Err(refusal) => break Err(refusal),
        }
    };
    if let Err(refusal) = &outcome
        && *refusal != Refusal::Withdrawn
    {
        tracing::warn!("refused a client: {refusal}");
    }
    send(socket, &mut handshake).await?;
    Ok(outcome.ok())
}

async fn send(socket: &mut impl Socket, handshake: &mut Handshake) -> io::Result<()> {
    socket.write_all(&std::mem::take(&mut handshake.output)).await?;
    socket.flush().await
}

/// This node's copy of the users may be stale. So a refusal is checked again behind a read barrier, and the log checks
/// an admission again when the connection opens.
async fn authenticate(
    node: &Node,
    credentials: &Credentials,
    admits_guest: bool,
) -> Result<Result<u64, Denial>, Unavailable> {
    node.readiness()?;
    let check = || node.read(|state| credentials.check(state, admits_guest));
    match check() {
        Err(Denial::Invalid) => node.read_barrier().await.map(|()| check()),
        verdict => Ok(verdict),
    }
}

async fn enter(server: &Server, login: Box<Login>) -> Result<Greeted, AmqpError> {
    let permit = server.connections.clone().try_acquire_owned().map_err(|_| {
        let reason =
            format!("connection refused: node connection limit ({}) is reached", server.options.connections_max);
        ReplyCode::NotAllowed.because(reason).blaming(ConnectionOpen::ID)
    })?;
    // A read barrier takes no fsync. Whatever it leaves in doubt, the log decides.
    let user = || server.node.read(|state| state.would_admit(&login).cloned());
    let admitted = if user().is_some() && server.node.read_barrier().await.is_ok() { user() } else { None };
    Ok(Greeted { login, admitted, session: server.node.session().map_err(forced)?, permit })
}

pub fn forced(reason: Unavailable) -> AmqpError {
    ReplyCode::ConnectionForced.because(reason.to_string())
}
