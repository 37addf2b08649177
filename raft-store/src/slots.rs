//! The two files that hold one small value each.

use serde::{Deserialize, Serialize};

use crate::catalog::Position;
use crate::directory::Directory;
use crate::error::Result;
use crate::frame::{self, FIRST_FRAME, FramedFile, tag};
use crate::types::LogId;

const IDENTITY: &str = "identity";
const WITNESS: &str = "synced";

/// Replaces a file atomically and durably.
fn replace(dir: &Directory, name: &str, content: &[u8]) -> Result<FramedFile> {
    let mut file = FramedFile::create(dir, dir.path.join(name).with_extension("new"), 0)?;
    file.write_frame(FIRST_FRAME, tag::VALUE, &[content])?;
    file.sync()?;
    dir.rename(&file.path, &dir.path.join(name))?;
    dir.sync()?;
    file.path = dir.path.join(name);
    Ok(file)
}

pub(crate) fn read_identity(dir: &Directory) -> Result<Option<Vec<u8>>> {
    Ok(FramedFile::open(dir, &dir.path.join(IDENTITY), 0)?.read_value(FIRST_FRAME)?)
}

pub(crate) fn write_identity(dir: &Directory, identity: Option<&[u8]>) -> Result<()> {
    replace(dir, IDENTITY, &frame::encode(&identity)).map(drop)
}

/// How far the log was synced. Without it, a last record that was acknowledged and then damaged would look like one
/// that a power cut tore. It is written after each sync and not synced itself: it may lag, but never runs ahead.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Witness {
    pub synced: Position,
    pub committed: Option<LogId>,
}

impl Witness {
    /// A witness that cannot be read says nothing, and nothing is lost with it.
    pub fn read(dir: &Directory) -> Self {
        let file = FramedFile::open(dir, &dir.path.join(WITNESS), 0).ok();
        file.and_then(|file| file.read_value(FIRST_FRAME).ok()).unwrap_or_default()
    }

    pub fn create(self, dir: &Directory) -> Result<FramedFile> {
        replace(dir, WITNESS, &frame::encode(&self))
    }

    pub fn write(self, file: &FramedFile) -> Result<()> {
        file.write_frame(FIRST_FRAME, tag::VALUE, &[&frame::encode(&self)]).map(drop)
    }
}
