//! Frames on their way to the socket.

use std::collections::VecDeque;
use std::io::IoSlice;

use bytes::{Buf, Bytes};
use warren_wire::frame::FRAME_OVERHEAD_BYTES;
use warren_wire::method::Encode;
use warren_wire::{ContentHeader, PutFrames};

/// A body of this size goes to the socket from where it lies. A smaller one is cheaper to copy than to point at, and
/// would keep a whole entry of the log in memory for little.
const UNCOPIED_BYTES_MIN: usize = 32 << 10;

#[derive(Default)]
pub struct Output {
    /// Large bodies and what precedes them. They go before `tail`.
    pieces: VecDeque<Bytes>,
    piece_bytes: usize,
    tail: Vec<u8>,
    tail_taken: usize,
    taken: u64,
}

impl Output {
    #[inline]
    pub fn method(&mut self, channel: u16, method: impl Encode) {
        self.tail.put_method(channel, method);
    }

    pub fn heartbeat(&mut self) {
        self.tail.put_heartbeat();
    }

    /// `body` must lie within `holder`.
    #[inline]
    pub fn content(&mut self, channel: u16, frame_max: u32, properties: &[u8], body: &[u8], holder: &Bytes) {
        let part_bytes = frame_max as usize - FRAME_OVERHEAD_BYTES;
        if body.len() < UNCOPIED_BYTES_MIN {
            return self.tail.put_content(channel, frame_max, properties, body);
        }
        self.tail.put_content_header(channel, ContentHeader { body_bytes: body.len() as u64, properties });
        for part in body.chunks(part_bytes) {
            self.tail.put_body_head(channel, part.len());
            let before = Bytes::copy_from_slice(&self.tail[self.tail_taken..]);
            self.piece_bytes += before.len() + part.len();
            self.pieces.extend([before, holder.slice_ref(part)]);
            self.tail.clear();
            self.tail_taken = 0;
            self.tail.put_frame_end();
        }
    }

    /// How many bytes have been taken since the connection opened.
    pub fn taken(&self) -> u64 {
        self.taken
    }

    /// What [`Self::taken`] will be once all that is here has been taken.
    #[inline]
    pub fn end(&self) -> u64 {
        self.taken + self.remaining() as u64
    }

    /// The memory that frames were copied into, which is reused only once they have all been taken.
    #[inline]
    pub fn copied_bytes(&self) -> usize {
        self.tail.len()
    }

    #[inline]
    pub fn held_bytes(&self) -> usize {
        self.piece_bytes + self.tail.len()
    }

    pub fn release_memory(&mut self) {
        self.pieces.shrink_to_fit();
        self.tail.shrink_to_fit();
    }
}

impl Buf for Output {
    #[inline]
    fn remaining(&self) -> usize {
        self.held_bytes() - self.tail_taken
    }

    fn chunk(&self) -> &[u8] {
        self.pieces.front().map_or(&self.tail[self.tail_taken..], |piece| piece)
    }

    fn chunks_vectored<'a>(&'a self, slots: &mut [IoSlice<'a>]) -> usize {
        let chunks = self.pieces.iter().map(|piece| &piece[..]).chain([&self.tail[self.tail_taken..]]);
        let chunks = chunks.filter(|chunk| !chunk.is_empty());
        slots.iter_mut().zip(chunks).map(|(slot, chunk)| *slot = IoSlice::new(chunk)).count()
    }

    fn advance(&mut self, mut count: usize) {
        assert!(count <= self.remaining(), "only what is there can be taken");
        self.taken += count as u64;
        while let Some(piece) = self.pieces.front_mut() {
            let step = count.min(piece.len());
            piece.advance(step);
            self.piece_bytes -= step;
            count -= step;
            if !piece.is_empty() {
                return;
            }
            self.pieces.pop_front();
        }
        self.tail_taken += count;
        if self.tail_taken == self.tail.len() {
            self.tail.clear();
            self.tail_taken = 0;
        }
    }
}
