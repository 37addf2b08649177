//! TLS for clients. Renewed certificates are picked up without a restart.

mod files;
mod subject;

use std::io;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Mutex;
use tokio::time::Instant;
use tokio_rustls::TlsAcceptor;

use self::files::Contents;
pub use self::files::{Clients, Error, Files};
pub use self::subject::LoginFrom;

pub type TlsStream = tokio_rustls::server::TlsStream<TcpStream>;

/// The files are read again for a new client if they were last read longer ago than this.
const FRESH_TIME: Duration = Duration::from_secs(1);

/// A port, and the TLS that its clients have to speak, if any.
pub struct Listener {
    pub socket: TcpListener,
    pub tls: Option<Tls>,
}

#[derive(Clone)]
pub struct Tls {
    files: Arc<Files>,
    loaded: Arc<Mutex<Loaded>>,
}

struct Loaded {
    acceptor: TlsAcceptor,
    /// What the files last held, usable or not, so that each change is logged once.
    seen: Result<Contents, Error>,
    seen_at: Instant,
}

impl Tls {
    pub fn load(files: Files) -> Result<Self, Error> {
        let contents = files.read()?;
        let loaded = Loaded { acceptor: files.acceptor(&contents)?, seen: Ok(contents), seen_at: Instant::now() };
        Ok(Self { files: Arc::new(files), loaded: Arc::new(Mutex::new(loaded)) })
    }

    /// The server's side of the handshake. The caller sets the time limit.
    pub async fn accept(&self, stream: TcpStream) -> io::Result<TlsStream> {
        self.acceptor().await?.accept(stream).await
    }

    /// The user that the client's certificate names, if certificates may log in.
    pub fn certified_user(&self, stream: &TlsStream) -> Option<String> {
        let login_from = self.files.clients.as_ref()?.login_from?;
        login_from.user(stream.get_ref().1.peer_certificates()?.first()?)
    }

    async fn acceptor(&self) -> io::Result<TlsAcceptor> {
        let mut loaded = self.loaded.clone().lock_owned().await;
        if loaded.seen_at.elapsed() < FRESH_TIME {
            return Ok(loaded.acceptor.clone());
        }
        let files = self.files.clone();
        let refreshed = tokio::task::spawn_blocking(move || {
            loaded.refresh(&files);
            loaded.acceptor.clone()
        });
        Ok(refreshed.await?)
    }
}

impl Loaded {
    /// Files that cannot be used, as in the middle of a renewal, leave the last good ones in force.
    fn refresh(&mut self, files: &Files) {
        let seen = files.read();
        if seen != self.seen {
            match seen.clone().and_then(|contents| files.acceptor(&contents)) {
                Ok(acceptor) => {
                    tracing::info!(certificate = ?files.certificate, "loaded new TLS files");
                    self.acceptor = acceptor;
                }
                Err(error) => tracing::warn!(%error, "keeping the previous TLS files"),
            }
        }
        (self.seen, self.seen_at) = (seen, Instant::now());
    }
}
