//! What can go wrong.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Data that had been synced is missing or altered. The node may have acknowledged it, so it must not vote again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{} is damaged at offset {offset}: {reason}", file.display())]
pub struct Damage {
    pub file: PathBuf,
    pub offset: u64,
    pub reason: String,
}

impl Damage {
    pub(crate) fn new(file: &Path, offset: u64, reason: impl ToString) -> Self {
        Self { file: file.to_owned(), offset, reason: reason.to_string() }
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Damage(#[from] Damage),
    #[error("{}: {cause}", path.display())]
    Io { path: PathBuf, cause: Arc<io::Error> },
    #[error("the data directory {} is in use by another process", .0.display())]
    InUse(PathBuf),
    #[error("{} has format version {found}, and this program reads version {supported}", file.display())]
    Version { file: PathBuf, found: u32, supported: u32 },
    #[error("the snapshot stream is not valid: {0}")]
    BadStream(String),
    #[error("the store is closed")]
    Closed,
}

pub(crate) fn is_full(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded)
}

impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        io::Error::other(error)
    }
}

/// Names the file that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|cause| match cause.downcast::<Error>() {
            Ok(ours) => ours,
            Err(cause) => Error::Io { path: path.to_owned(), cause: Arc::new(cause) },
        })
    }
}
