//! Reading a file's frames in order, and finding them again after damage.

use bytes::Bytes;

use crate::directory::{Directory, Kind};
use crate::error::{Damage, Result};
use crate::frame::{self, ALIGNMENT, Frame, FramedFile, HEADER_BYTES, Header};
use crate::record::Record;

const READ_AHEAD_BYTES: u64 = 1 << 20;

/// Reads a file from front to back.
pub(crate) struct Scan {
    pub file: FramedFile,
    size: u64,
    pub position: u64,
    /// What has been read from `position` on.
    ahead: Bytes,
}

impl Scan {
    pub fn open(dir: &Directory, id: u64, position: u64) -> Result<Self> {
        Self::new(FramedFile::open(dir, &dir.path_of(Kind::Segment, id), id)?, position)
    }

    pub fn new(file: FramedFile, position: u64) -> Result<Self> {
        Ok(Self { size: file.size()?, file, position, ahead: Bytes::new() })
    }

    /// Has `len` bytes ready, unless the file ends first.
    fn fill(&mut self, len: u64) -> Result<bool, Damage> {
        let left = self.size.saturating_sub(self.position);
        if (self.ahead.len() as u64) < len && len <= left {
            self.ahead = self.file.read(self.position, len.max(READ_AHEAD_BYTES).min(left) as usize)?;
        }
        Ok(len <= left)
    }

    fn skip(&mut self, len: u64) {
        self.position += len;
        self.ahead = self.ahead.slice(self.ahead.len().min(len as usize)..);
    }

    /// The next record and its header, or `None` if what comes next is not a whole record.
    pub fn next(&mut self) -> Result<Option<(Record, Header)>, Damage> {
        self.fill(HEADER_BYTES as u64)?;
        let Some(header) = Header::decode(&self.ahead, self.position, self.file.salt) else { return Ok(None) };
        if !self.fill(header.end() - self.position)? {
            return Ok(None);
        }
        let Ok(frame) = self.file.parse(&self.ahead, self.position) else { return Ok(None) };
        self.skip(header.end() - self.position);
        Ok(Some((Record::decode(&self.file, &frame)?, header)))
    }

    /// The next frame that has a header, skipping whatever is not one. Its body is unchecked, and may be cut short.
    pub fn next_unchecked(&mut self) -> Result<Option<Frame>, Damage> {
        self.fill(HEADER_BYTES as u64)?;
        let here = Header::decode(&self.ahead, self.position, self.file.salt);
        let Some(header) = here.map_or_else(|| self.seek_header(), |header| Ok(Some(header)))? else { return Ok(None) };
        let len = header.end().min(self.size) - self.position;
        self.fill(len)?;
        let body = self.ahead.slice(HEADER_BYTES..(len as usize).min(HEADER_BYTES + header.len as usize));
        self.skip(len);
        Ok(Some(Frame { header, body }))
    }

    /// For a file whose header is damaged: takes the salt that makes the first whole frame valid.
    pub fn guess_salt(&mut self) -> Result<(), Damage> {
        while self.fill(HEADER_BYTES as u64)? {
            if self.ahead.starts_with(&self.position.to_le_bytes()) {
                self.file.salt = frame::salt_of(&self.ahead[..HEADER_BYTES]).unwrap_or_default();
                let header = Header::decode(&self.ahead, self.position, self.file.salt);
                let fits = header.is_some_and(|header| header.len > 0 && header.end() <= self.size);
                if fits && self.file.read_frame(self.position).is_ok() {
                    break;
                }
            }
            self.skip(ALIGNMENT as u64);
        }
        Ok(())
    }

    /// Moves on to the next frame header after the current position.
    pub fn seek_header(&mut self) -> Result<Option<Header>, Damage> {
        self.skip(ALIGNMENT as u64);
        while self.fill(HEADER_BYTES as u64)? {
            // A header starts with its own position, which rules out nearly every place at a glance.
            let (words, _) = self.ahead[..self.ahead.len() - HEADER_BYTES + ALIGNMENT].as_chunks::<ALIGNMENT>();
            let places = (self.position..).step_by(ALIGNMENT);
            let unlikely = words.iter().zip(places).take_while(|(word, at)| u64::from_le_bytes(**word) != *at).count();
            if unlikely == 0
                && let Some(header) = Header::decode(&self.ahead, self.position, self.file.salt)
            {
                return Ok(Some(header));
            }
            self.skip((unlikely.max(1) * ALIGNMENT) as u64);
        }
        Ok(None)
    }
}
