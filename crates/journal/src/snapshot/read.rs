//! Reading a snapshot: to load it, to check it, or to hand it out as a backup.

use crate::frame::{Frame, FrameKey, Frames, Purpose};
use crate::header::{Header, Unopened};
use crate::names::Name;
use crate::{Failure, MAX_TRANSFER, Refusal, Storage};

/// The blocks of a snapshot. Only after the last one are they known to be all.
pub(crate) struct Blocks {
    frames: Frames,
    name: Name,
    ended: bool,
}

impl Blocks {
    pub fn open(storage: &dyn Storage, header: &Header) -> Result<Self, Refusal> {
        let (name, key) = (header.name, FrameKey::derive(&header.secret, Purpose::Blocks));
        let frames =
            storage.open(&name.to_string()).and_then(|file| Frames::new(file, key, header.len));
        Ok(Self {
            frames: frames.map_err(|error| Refusal::unreadable(name, &error))?,
            name,
            ended: false,
        })
    }

    /// The next frame. The last one is empty, and ends the file.
    pub fn next(&mut self) -> Result<Option<Frame<'_>>, Refusal> {
        if self.ended {
            return Ok(None);
        }
        let (name, offset, size) = (self.name, self.frames.offset, self.frames.size);
        let frame = self.frames.next().map_err(|error| Refusal::unreadable(name, &error))?;
        let frame = frame.map_err(|_| Refusal::damaged(name, offset))?;
        self.ended = frame.content.is_empty();
        let end = offset + frame.sealed.len() as u64;
        if self.ended && end != size { Err(Refusal::damaged(name, end)) } else { Ok(Some(frame)) }
    }
}

/// A snapshot's bytes, verified as they are read. It holds up to 2 MiB.
pub struct Export {
    blocks: Blocks,
    piece: Vec<u8>,
    /// Whether `piece` is the header, and has not been given out.
    at_header: bool,
}

impl Export {
    pub(crate) fn open(storage: &dyn Storage, header: &Header) -> Result<Self, Refusal> {
        let name = header.name;
        let file =
            storage.open(&name.to_string()).map_err(|error| Refusal::unreadable(name, &error))?;
        let read = Unopened::read(&*file, name)?;
        if read.digest != header.digest {
            return Err(Refusal::damaged(name, 0));
        }
        Ok(Self { blocks: Blocks::open(storage, header)?, piece: read.bytes, at_header: true })
    }

    /// The bytes of all pieces.
    #[must_use]
    pub fn size(&self) -> u64 {
        self.blocks.frames.size
    }

    /// The next piece, of at most [`MAX_TRANSFER`] bytes. It waits for the disk.
    ///
    /// # Errors
    /// The file was changed, or cannot be read.
    pub fn next_piece(&mut self) -> Result<Option<&[u8]>, Failure> {
        if !std::mem::take(&mut self.at_header) {
            self.piece.clear();
            while self.piece.len() < MAX_TRANSFER / 4
                && let Some(frame) = self.blocks.next()?
            {
                self.piece.extend_from_slice(frame.sealed);
            }
        }
        Ok(Some(&self.piece[..]).filter(|piece| !piece.is_empty()))
    }
}
