//! Mutual TLS from nothing but the shared secret.
//!
//! Every node derives the same key from the secret, and trusts only certificates signed by that key. So a completed
//! handshake proves to both ends that the other knows the secret, which itself never crosses the network.

use std::sync::Arc;

use anyhow::{Context, ensure};
use rcgen::{CertificateParams, KeyPair, PKCS_ED25519};
use ring::hkdf;
use rustls::crypto::CryptoProvider;
use rustls::crypto::ring::cipher_suite;
use rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use rustls::server::WebPkiClientVerifier;
use rustls::version::TLS13;
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::io::{AsyncRead, AsyncWrite, BufReader};
use tokio::net::TcpStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

const SECRET_BYTES_MIN: usize = 32;
/// The name in every node's certificate. Nodes are told apart by their Raft ids, not by their host names.
const NODE_NAME: &str = "node.warren.invalid";
/// What precedes the 32-byte seed in a PKCS#8 document of an Ed25519 key (RFC 8410, section 10.3).
const PKCS8_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";
/// Left to itself, rustls makes a system call for every record it reads and for every 64 KiB it writes.
const SOCKET_BUFFER_BYTES: usize = 256 << 10;

/// The credentials of a node, for both ends of a connection.
#[derive(Clone)]
pub struct Keys {
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl Keys {
    pub fn derive(secret: &str) -> anyhow::Result<Self> {
        let length = secret.len();
        ensure!(length >= SECRET_BYTES_MIN, "it has {length} bytes, and needs at least {SECRET_BYTES_MIN}");
        let key = derive_key(secret)?;
        let signer = KeyPair::from_pkcs8_der_and_sign_algo(&key, &PKCS_ED25519)?;
        let certificate = CertificateParams::new([NODE_NAME.to_owned()])?.self_signed(&signer)?.der().clone();
        let mut roots = RootCertStore::empty();
        roots.add(certificate.clone())?;
        let roots = Arc::new(roots);

        let cipher_suites = vec![cipher_suite::TLS13_AES_128_GCM_SHA256];
        #[expect(deprecated, reason = "it lacks only post-quantum key exchange, and builds with just a C compiler")]
        let provider = Arc::new(CryptoProvider { cipher_suites, ..rustls::crypto::ring::default_provider() });
        let verifier = WebPkiClientVerifier::builder_with_provider(roots.clone(), provider.clone()).build()?;
        let server = ServerConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&[&TLS13])?
            .with_client_cert_verifier(verifier)
            .with_single_cert(vec![certificate.clone()], key.clone_key().into())?;
        let client = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(&[&TLS13])?
            .with_root_certificates(roots)
            .with_client_auth_cert(vec![certificate], key.into())?;
        Ok(Self { acceptor: Arc::new(server).into(), connector: Arc::new(client).into() })
    }

    pub(crate) async fn accept(&self, socket: TcpStream) -> std::io::Result<impl AsyncRead + AsyncWrite + use<>> {
        self.acceptor.accept_with(tuned(socket)?, |tls| tls.set_buffer_limit(Some(SOCKET_BUFFER_BYTES))).await
    }

    pub(crate) async fn connect(&self, socket: TcpStream) -> std::io::Result<impl AsyncRead + AsyncWrite + use<>> {
        let name = ServerName::try_from(NODE_NAME).expect("the name is well formed");
        self.connector.connect_with(name, tuned(socket)?, |tls| tls.set_buffer_limit(Some(SOCKET_BUFFER_BYTES))).await
    }
}

fn derive_key(secret: &str) -> anyhow::Result<PrivatePkcs8KeyDer<'static>> {
    let mut seed = [0; 32];
    hkdf::Salt::new(hkdf::HKDF_SHA256, b"warren cluster")
        .extract(secret.as_bytes())
        .expand(&[b"tls key 1"], hkdf::HKDF_SHA256)
        .and_then(|output| output.fill(&mut seed))
        .ok()
        .context("no key can be derived from it")?;
    Ok([PKCS8_PREFIX, &seed].concat().into())
}

fn tuned(socket: TcpStream) -> std::io::Result<BufReader<TcpStream>> {
    socket.set_nodelay(true)?;
    Ok(BufReader::with_capacity(SOCKET_BUFFER_BYTES, socket))
}

#[cfg(test)]
mod tests {
    use tokio::net::TcpListener;

    use super::*;

    async fn handshake(server: &str, client: &str) -> (bool, bool) {
        let (server, client) = (Keys::derive(&server.repeat(32)).unwrap(), Keys::derive(&client.repeat(32)).unwrap());
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let dialled = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (accepted, _) = listener.accept().await.unwrap();
        let (server, client) = tokio::join!(server.accept(accepted), client.connect(dialled));
        (server.is_ok(), client.is_ok())
    }

    #[tokio::test]
    async fn only_nodes_with_the_same_secret_can_talk() {
        assert_eq!(handshake("a", "a").await, (true, true));
        assert_eq!(handshake("a", "b").await, (false, false));
    }
}
