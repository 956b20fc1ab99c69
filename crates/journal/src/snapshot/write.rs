//! Writing a snapshot. Blocks come from the keeper's walk, and from any thread that frees a cell
//! ahead of it. Whoever fills the buffer writes it, so memory stays bounded at any rate of writes.

use std::sync::{Arc, Mutex};

use sealkv_store_core::snapshot::{BlockSink, MAX_BLOCK_LEN, Spoiled};
use sealkv_store_core::{Engine, Transaction, UnixMillis};
use zeroize::Zeroizing;

use super::Lineage;
use crate::chain::{Id, Link};
use crate::draft::{Draft, Synced};
use crate::frame::{self, FrameKey, Purpose};
use crate::header::{Contents, Header};
use crate::journal::{Core, lock};
use crate::names::Name;
use crate::{Failure, File, MAX_TRANSFER, Terms};

/// The keeper writes the buffer at this size. Other threads do only when it is full.
const EARLY_WRITE: usize = 128 * 1024;
const FULL: usize = MAX_TRANSFER - MAX_BLOCK_LEN - frame::OVERHEAD;

/// Syncing as it goes keeps the disk's queue short, so that the log's syncs do not wait behind it.
const SYNC_EVERY: u64 = 32 << 20;

/// What a snapshot's header says, apart from the engine's manifest.
pub(crate) struct Outline<'t> {
    pub store: Id,
    pub number: u64,
    pub time: UnixMillis,
    pub position: u64,
    pub link: Link,
    pub lineage: Lineage,
    pub terms: &'t Terms,
}

struct Output {
    file: Arc<dyn File>,
    name: Name,
    key: FrameKey,
    /// Frames that belong at `offset`.
    buffer: Vec<u8>,
    offset: u64,
    failure: Option<Failure>,
}

#[derive(Default)]
struct Sink(Mutex<Option<Output>>);

impl Sink {
    /// Writes the buffer if it holds `least` bytes. Other threads go on meanwhile. Returns the
    /// file's length.
    fn write(&self, least: usize) -> Result<u64, Failure> {
        let (file, offset, bytes) = {
            let mut output = lock(&self.0);
            let output = output.as_mut().expect("only a snapshot that has begun is written");
            output.failure.clone().map_or(Ok(()), Err)?;
            if output.buffer.len() < least {
                return Ok(output.offset);
            }
            let (offset, bytes) = (output.offset, std::mem::take(&mut output.buffer));
            output.offset += bytes.len() as u64;
            (Arc::clone(&output.file), offset, bytes)
        };
        if let Err(error) = file.write_at(offset, &bytes)
            && let Some(output) = &mut *lock(&self.0)
        {
            return Err(output.failure.insert(Failure::disk("write", output.name, &error)).clone());
        }
        Ok(offset + bytes.len() as u64)
    }
}

impl BlockSink for Sink {
    fn take(&self, block: &[u8]) {
        let mut output = lock(&self.0);
        let Some(output) = output.as_mut().filter(|output| output.failure.is_none()) else {
            return;
        };
        output.key.seal(output.offset + output.buffer.len() as u64, &[block], &mut output.buffer);
        if output.buffer.len() > FULL {
            let written = output.file.write_at(output.offset, &output.buffer);
            output.failure = written.err().map(|error| Failure::disk("write", output.name, &error));
            output.offset += output.buffer.len() as u64;
            output.buffer.clear();
        }
    }
}

/// A snapshot under way. The caller ends the engine's part of it if it gives up.
pub(crate) struct Copying {
    draft: Draft,
    sink: Arc<Sink>,
    effects: u64,
}

/// A snapshot that is whole, verified and synced.
pub(crate) struct Finished {
    pub synced: Synced,
    pub len: u64,
    /// The journal's count of effects at its moment.
    pub effects: u64,
}

/// Why a snapshot was not finished.
pub(crate) enum Interruption {
    Overtaken,
    Failed(Failure),
}

impl From<Failure> for Interruption {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Interruption> for Failure {
    fn from(interruption: Interruption) -> Self {
        match interruption {
            Interruption::Overtaken => Self::unavailable(Spoiled::Overtaken),
            Interruption::Failed(failure) => failure,
        }
    }
}

impl Copying {
    /// Begins a snapshot of the moment of `store`, which holds every shard.
    pub fn begin(
        core: &Core,
        store: &mut Transaction<'_>,
        outline: &Outline<'_>,
    ) -> Result<Self, Failure> {
        let sink = Arc::<Sink>::default();
        let manifest = store.begin_snapshot(&(Arc::clone(&sink) as Arc<dyn BlockSink>))?;
        let own = Zeroizing::new([&outline.lineage.encode()[..], &manifest].concat());
        let Outline { time, position, link, terms, .. } = *outline;
        let contents = Contents { time, position, link, charter: &terms.charter, own: &own };
        let identity = (outline.store, Name::Snapshot(outline.number));
        let draft = Draft::begin(&core.surroundings, terms.escrow.as_deref(), identity, &contents)?;
        let Header { name, len: offset, ref secret, .. } = draft.header;
        let (file, key) = (Arc::clone(&draft.file), FrameKey::derive(secret, Purpose::Blocks));
        *lock(&sink.0) =
            Some(Output { file, name, key, buffer: Vec::new(), offset, failure: None });
        Ok(Self { draft, sink, effects: lock(&core.queue).effects })
    }

    /// Copies the engine's cells. `step` hears the thousandths that are done, and may end it.
    pub fn copy(
        self,
        engine: &Engine,
        step: &mut dyn FnMut(u32) -> Result<(), Failure>,
    ) -> Result<Self, Interruption> {
        let (mut done, mut synced) = (Some(0), 0);
        while let Some(permille) = done {
            step(permille)?;
            done = engine.copy_some().map_err(|spoiled| match spoiled {
                Spoiled::Overtaken => Interruption::Overtaken,
                Spoiled::Failed(error) => Interruption::Failed(error.into()),
            })?;
            let len = self.sink.write(EARLY_WRITE)?;
            if len >= synced + SYNC_EVERY {
                let name = self.draft.header.name;
                self.draft.file.sync().map_err(|error| Failure::disk("sync", name, &error))?;
                synced = len;
            }
        }
        step(1000)?;
        self.sink.write(0)?;
        Ok(self)
    }

    /// Ends a snapshot that has all of its blocks, as that of an empty engine has from the start.
    /// Until then it cannot be loaded.
    pub fn finish(self) -> Result<Finished, Failure> {
        self.sink.take(&[]);
        let len = self.sink.write(0)?;
        Ok(Finished { synced: self.draft.sync()?, len, effects: self.effects })
    }
}
