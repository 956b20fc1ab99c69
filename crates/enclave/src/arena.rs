//! Arenas in host memory, which the host grows, and may move, when it is asked.

use std::sync::Arc;

use sealkv_actors::control::Call;
use sealkv_store_core::arena::{
    Arena, ArenaOffset, ArenaSource, HostRange, HostRefused, OutOfBounds, Word,
};

use crate::host::Host;

/// Less than this is not worth leaving the enclave for. The engine uses it again all the same.
const LEAST_DISCARD: u64 = 256 * 1024;

pub(crate) struct HostArenas {
    pub host: Arc<Host>,
    pub count: u64,
}

impl ArenaSource for HostArenas {
    fn create(&mut self) -> Result<Box<dyn Arena>, HostRefused> {
        let (host, number) = (Arc::clone(&self.host), self.count);
        self.count += 1;
        Ok(Box::new(HostArena { host, number, range: HostRange::EMPTY, len: 0 }))
    }
}

struct HostArena {
    host: Arc<Host>,
    number: u64,
    range: HostRange,
    len: usize,
}

impl Arena for HostArena {
    fn grow(&mut self, wanted: u64) -> Result<(), HostRefused> {
        if wanted > self.len as u64 {
            let call = Call::Grow { arena: self.number, len: wanted };
            let (address, len) = self.host.memory(&call).map_err(|_| HostRefused)?;
            // Even an arena that could not grow may have moved.
            self.range = self.host.machine.host_range(address, len).ok_or(HostRefused)?;
            self.len = len;
        }
        if wanted > self.len as u64 { Err(HostRefused) } else { Ok(()) }
    }

    fn discard(&mut self, offset: ArenaOffset, len: u64) {
        if len >= LEAST_DISCARD {
            let call = Call::Discard { arena: self.number, offset: offset.words(), len };
            let _ = self.host.call(&call);
        }
    }

    fn read(&mut self, offset: ArenaOffset, words: &mut [Word]) -> Result<(), OutOfBounds> {
        self.range.read(offset, words)
    }

    fn write(&mut self, offset: ArenaOffset, words: &[Word]) {
        self.range.write(offset, words);
    }

    fn prefetch(&self, offset: ArenaOffset, len: usize) {
        self.range.prefetch(offset, len);
    }
}
