//! One tree's way to its pages. It keeps the nodes that it has used, and writes changed ones late.

use alloc::{boxed::Box, vec::Vec};

use super::node::{Child, Node};
use crate::chunks::Chunked;
use crate::error::{Result, Shortage};
use crate::lock::{Guard, Lock, acquire};
use crate::pages::PageId;
use crate::shard::Shard;

/// Two paths through a tree of a billion items.
const NODES_AT_HAND: usize = 16;

/// The shard of all trees. Its lock comes after every other, so it can be taken when it is needed.
/// It must be let go before an effect is recorded, since a sink may wait for another thread.
pub(crate) struct Forest<'e> {
    lock: &'e Lock<Box<Shard>>,
    guard: Option<Guard<'e, Box<Shard>>>,
}

impl<'e> Forest<'e> {
    pub const fn new(lock: &'e Lock<Box<Shard>>) -> Self {
        Self { lock, guard: None }
    }

    pub fn shard(&mut self) -> Result<&mut Shard> {
        let shard = self.guard.get_or_insert_with(|| acquire(self.lock));
        if shard.tree.cells.keyring.has_stamps() { Ok(shard) } else { Err(Shortage::Nonces.into()) }
    }

    pub fn release(&mut self) {
        self.guard = None;
    }
}

pub(crate) struct Pager<'e> {
    pub forest: Forest<'e>,
    /// Each with whether it is newer than its page. The one that was used last comes last.
    at_hand: Vec<(PageId, Node, bool)>,
    /// Whether any page of the tree as it was has been changed or freed, or a new one made.
    pub has_written: bool,
}

impl<'e> Pager<'e> {
    pub const fn new(forest: Forest<'e>) -> Self {
        Self { forest, at_hand: Vec::new(), has_written: false }
    }

    /// Takes a node out, with whether it has changed. Give it back with [`Pager::put`], or free it.
    pub fn take(&mut self, page: PageId) -> Result<(Node, bool)> {
        if let Some(index) = self.at_hand.iter().rposition(|held| held.0 == page) {
            let (_, node, is_changed) = self.at_hand.remove(index);
            return Ok((node, is_changed));
        }
        Ok((Node::decode(self.forest.shard()?.open_page(page)?), false))
    }

    pub fn put(&mut self, page: PageId, node: Node, is_changed: bool) -> Result<()> {
        self.at_hand.push((page, node, is_changed));
        if self.at_hand.len() > NODES_AT_HAND {
            let (page, node, is_changed) = self.at_hand.remove(0);
            if is_changed {
                self.write(page, &node)?;
            }
        }
        Ok(())
    }

    fn write(&mut self, page: PageId, node: &Node) -> Result<()> {
        self.has_written = true;
        self.forest.shard()?.write_page(page, &[&node.header(), &node.items])
    }

    /// Writes all changed nodes.
    pub fn flush(&mut self) -> Result<()> {
        let mut changed = core::mem::take(&mut self.at_hand).into_iter().filter(|held| held.2);
        changed.try_for_each(|(page, node, _)| self.write(page, &node))
    }

    pub fn create(&mut self, node: &Node) -> Result<PageId> {
        self.has_written = true;
        self.forest.shard()?.create_page(&[&node.header(), &node.items])
    }

    pub fn create_chunks(&mut self, bytes: &[u8]) -> Result<Chunked> {
        self.has_written = true;
        self.forest.shard()?.create_chunks(bytes)
    }

    /// Frees one page, and nothing that it leads to.
    pub fn free(&mut self, page: PageId) -> Result<()> {
        self.has_written = true;
        self.at_hand.retain(|held| held.0 != page);
        self.forest.shard().map(|shard| shard.free_page(page))
    }

    /// Frees all that the items of `node` from byte `start` to `end` lead to. What damage hides
    /// stays allocated.
    pub fn free_below(&mut self, node: &Node, (start, end): (usize, usize)) -> Result<()> {
        let mut next = node.at(start);
        while let Some(item) = next.filter(|item| item.start < end) {
            if node.height > 0 {
                self.free_child(item.child(), node.height)?;
            } else if item.has_chunks() {
                self.has_written = true;
                let shard = self.forest.shard()?;
                shard.free_chunks(item.long_key());
                shard.free_chunks(Chunked::of(item.value));
            }
            next = node.at(item.end());
        }
        Ok(())
    }

    fn free_child(&mut self, child: Child, height: u8) -> Result<()> {
        if (height > 1 || child.has_chunks)
            && let Ok((node, _)) = self.take(child.page)
        {
            self.free_below(&node, (0, node.items.len()))?;
        }
        self.free(child.page)
    }
}
