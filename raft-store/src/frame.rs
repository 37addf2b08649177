//! The one format that all files share: a file header, then checksummed frames.

use std::io::IoSlice;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::{Buf, BufMut, Bytes};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::directory::Directory;
use crate::disk::File;
use crate::error::{At, Damage, Error, Result};
use crate::space::Reserve;

pub(crate) const VERSION: u32 = 1;
const MAGIC: [u8; 8] = *b"RAFTSTOR";
/// Where a file's first frame starts.
pub(crate) const FIRST_FRAME: u64 = 32;
pub(crate) const HEADER_BYTES: usize = 24;
pub(crate) const ALIGNMENT: usize = 8;
/// Large files are synced as they grow, so that the log's own syncs never queue behind much of them.
const UNSYNCED_BYTES_MAX: u64 = 2 << 20;

/// What a frame's body is.
pub(crate) mod tag {
    pub const VALUE: u8 = 1;
    pub const PROPOSAL: u8 = 2;
    pub const STATE: u8 = 3;
    pub const BLOBS: u8 = 4;
    pub const END: u8 = 5;
}

#[derive(Clone, Copy)]
pub(crate) struct Header {
    pub position: u64,
    pub len: u32,
    pub tag: u8,
    /// Everything before this frame had been synced when it was written.
    pub follows_sync: bool,
    body_crc: u32,
}

impl Header {
    pub fn new(position: u64, tag: u8, body: &[&[u8]]) -> Self {
        let mut crc = crc32fast::Hasher::new();
        body.iter().for_each(|part| crc.update(part));
        let len = body.iter().map(|part| part.len()).sum::<usize>().try_into().expect("bodies are bounded");
        Self { position, len, tag, follows_sync: false, body_crc: crc.finalize() }
    }

    /// The salt and the position make a frame worthless anywhere else: in a reused file, or inside a payload.
    pub fn encode(self, salt: u32) -> [u8; HEADER_BYTES] {
        let mut bytes = [0; HEADER_BYTES];
        let mut out = &mut bytes[..];
        out.put_u64_le(self.position);
        out.put_u32_le(self.len);
        out.put_slice(&[self.tag, self.follows_sync.into(), 0, 0]);
        out.put_u32_le(self.body_crc);
        seal(&mut bytes, salt);
        bytes
    }

    pub fn decode(bytes: &[u8], position: u64, salt: u32) -> Option<Self> {
        let bytes = bytes.get(..HEADER_BYTES)?;
        let mut input = bytes;
        if input.get_u64_le() != position || !is_sealed(bytes, salt) {
            return None;
        }
        let (len, [tag, follows_sync, ..]) = (input.get_u32_le(), input.get_u32_le().to_le_bytes());
        Some(Self { position, len, tag, follows_sync: follows_sync != 0, body_crc: input.get_u32_le() })
    }

    pub fn matches(self, body: &[u8]) -> bool {
        body.len() == self.len as usize && crc32fast::hash(body) == self.body_crc
    }

    pub fn padding(self) -> &'static [u8] {
        &[0; ALIGNMENT][..(self.len as usize).next_multiple_of(ALIGNMENT) - self.len as usize]
    }

    /// Where the next frame starts.
    pub fn end(self) -> u64 {
        self.position + (HEADER_BYTES + self.padding().len()) as u64 + u64::from(self.len)
    }
}

fn salted_crc(bytes: &[u8], salt: u32) -> [u8; 4] {
    let mut crc = crc32fast::Hasher::new_with_initial(salt);
    crc.update(bytes);
    crc.finalize().to_le_bytes()
}

/// The salt with which these bytes would pass as sealed, found by running the CRC backwards.
pub(crate) fn salt_of(sealed: &[u8]) -> Option<u32> {
    const POLYNOMIAL: u32 = 0xedb8_8320;
    let (content, crc) = sealed.split_last_chunk()?;
    let unshift = |state: u32, _| if state >> 31 == 1 { (state ^ POLYNOMIAL) << 1 | 1 } else { state << 1 };
    let unfeed = |state, byte: &u8| (0..8).fold(state, unshift) ^ u32::from(*byte);
    Some(!content.iter().rfold(!u32::from_le_bytes(*crc), unfeed))
}

/// Fills the last four bytes with the checksum of the others.
fn seal(bytes: &mut [u8], salt: u32) {
    let (content, crc) = bytes.split_at_mut(bytes.len() - 4);
    crc.copy_from_slice(&salted_crc(content, salt));
}

fn is_sealed(bytes: &[u8], salt: u32) -> bool {
    bytes.split_last_chunk().is_some_and(|(content, crc)| salted_crc(content, salt) == *crc)
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_stdvec(value).expect("the store's types can be serialized")
}

pub(crate) struct Frame {
    pub header: Header,
    pub body: Bytes,
}

/// An open file of frames.
pub(crate) struct FramedFile {
    pub file: Box<dyn File>,
    pub path: PathBuf,
    pub id: u64,
    pub salt: u32,
    reserve: Arc<Reserve>,
}

impl FramedFile {
    /// Writes a new header over whatever `file` holds, which voids all its frames.
    pub fn format(dir: &Directory, file: Box<dyn File>, path: PathBuf, id: u64) -> Result<Self> {
        let this = Self { file, path, id, salt: rand::random(), reserve: dir.reserve.clone() };
        let mut header = [0; FIRST_FRAME as usize];
        let mut out = &mut header[..];
        out.put_slice(&MAGIC);
        out.put_u32_le(VERSION);
        out.put_u32_le(this.salt);
        out.put_u64_le(id);
        seal(&mut header, 0);
        this.write(&[IoSlice::new(&header)], 0)?;
        Ok(this)
    }

    pub fn create(dir: &Directory, path: PathBuf, id: u64) -> Result<Self> {
        Self::format(dir, dir.reserve.spend_if_full(|| dir.disk.create(&path)).at(&path)?, path, id)
    }

    /// Leaves the file header unread, and so the salt unknown.
    pub fn open_unchecked(dir: &Directory, path: &Path, id: u64) -> Result<Self> {
        Ok(Self { file: dir.open_expected(path)?, path: path.to_owned(), id, salt: 0, reserve: dir.reserve.clone() })
    }

    pub fn open(dir: &Directory, path: &Path, id: u64) -> Result<Self> {
        let mut this = Self::open_unchecked(dir, path, id)?;
        let header = this.read(0, FIRST_FRAME as usize)?;
        if !header.starts_with(&MAGIC) || !is_sealed(&header, 0) {
            return Err(this.damage(0, "the file header fails its checksum").into());
        }
        let mut input = &header[MAGIC.len()..];
        let found = input.get_u32_le();
        if found != VERSION {
            return Err(Error::Version { file: this.path, found, supported: VERSION });
        }
        this.salt = input.get_u32_le();
        if input.get_u64_le() != id {
            return Err(this.damage(0, "the file header names another file").into());
        }
        Ok(this)
    }

    pub fn damage(&self, offset: u64, reason: impl ToString) -> Damage {
        Damage::new(&self.path, offset, reason)
    }

    pub fn size(&self) -> Result<u64> {
        self.file.size().at(&self.path)
    }

    pub fn expect_size(&self, at_least: u64) -> Result<()> {
        match self.size()? {
            size if size < at_least => Err(self.damage(size, format!("the file had {at_least} bytes")).into()),
            _ => Ok(()),
        }
    }

    pub fn read(&self, offset: u64, len: usize) -> Result<Bytes, Damage> {
        self.file.read_exact_at(len, offset).map(Bytes::from).map_err(|cause| self.damage(offset, cause))
    }

    /// Checks the frame at the front of `bytes`, which were read from `position`.
    pub fn parse(&self, bytes: &Bytes, position: u64) -> Result<Frame, Damage> {
        let header = Header::decode(bytes, position, self.salt);
        let header = header.ok_or_else(|| self.damage(position, "a frame's header fails its checksum"))?;
        let body = HEADER_BYTES..HEADER_BYTES + header.len as usize;
        if !bytes.get(body.clone()).is_some_and(|body| header.matches(body)) {
            return Err(self.damage(position, "a frame fails its checksum"));
        }
        Ok(Frame { header, body: bytes.slice(body) })
    }

    pub fn read_frame(&self, position: u64) -> Result<Frame, Damage> {
        let header = Header::decode(&self.read(position, HEADER_BYTES)?, position, self.salt);
        let len = header.map_or(0, |header| header.len as usize);
        self.parse(&self.read(position, HEADER_BYTES + len)?, position)
    }

    pub fn decode<T: DeserializeOwned>(&self, frame: &Frame) -> Result<T, Damage> {
        postcard::from_bytes(&frame.body).map_err(|cause| self.damage(frame.header.position, cause))
    }

    pub fn read_value<T: DeserializeOwned>(&self, position: u64) -> Result<T, Damage> {
        self.decode(&self.read_frame(position)?)
    }

    pub fn write(&self, parts: &[IoSlice<'_>], offset: u64) -> Result<()> {
        self.reserve.spend_if_full(|| self.file.write_all_at(&mut parts.to_vec(), offset)).at(&self.path)
    }

    /// Returns where the frame ends.
    pub fn write_frame(&self, position: u64, tag: u8, body: &[&[u8]]) -> Result<u64> {
        let header = Header::new(position, tag, body);
        let encoded = header.encode(self.salt);
        let parts = [&encoded[..]].into_iter().chain(body.iter().copied()).chain([header.padding()]);
        self.write(&parts.map(IoSlice::new).collect::<Vec<_>>(), position)?;
        Ok(header.end())
    }

    pub fn sync(&self) -> Result<()> {
        self.file.sync().at(&self.path)
    }
}

/// Writes a pack or a snapshot from front to back.
pub(crate) struct Appender {
    pub file: FramedFile,
    pub end: u64,
    synced: u64,
}

impl Appender {
    pub fn new(file: FramedFile) -> Self {
        Self { file, end: FIRST_FRAME, synced: 0 }
    }

    pub fn append(&mut self, tag: u8, body: &[&[u8]]) -> Result<()> {
        self.end = self.file.write_frame(self.end, tag, body)?;
        if tag == tag::END || self.end - self.synced >= UNSYNCED_BYTES_MAX {
            self.file.sync()?;
            self.synced = self.end;
        }
        Ok(())
    }
}
