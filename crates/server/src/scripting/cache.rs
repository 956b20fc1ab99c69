//! The scripts that `EVALSHA` finds.

use std::collections::BTreeMap;
use std::sync::Arc;

use sealkv_script::{Flags, Program};

use crate::budget::{Budget, Exhausted, Lease};

/// What the cache takes for a script beside its text.
const OVERHEAD: usize = 384;

type Name = [u8; 40];

/// Scripts leave in this order: those that only `EVAL` brought before those of `SCRIPT LOAD`, and
/// then by the time of their last use.
type Rank = (bool, u64);

pub(crate) struct Script {
    pub text: Box<[u8]>,
    /// `None` without a `#!` line.
    pub flags: Option<Flags>,
    pub program: Program,
    lease: Lease,
}

pub(crate) struct Scripts {
    by_name: BTreeMap<Name, (Arc<Script>, Rank)>,
    by_rank: BTreeMap<Rank, Name>,
    time: u64,
    size: usize,
    limit: usize,
    budget: Arc<Budget>,
}

impl Scripts {
    pub fn new(budget: &Arc<Budget>, limit: usize) -> Self {
        let (by_name, by_rank) = Default::default();
        Self { by_name, by_rank, time: 0, size: 0, limit, budget: Arc::clone(budget) }
    }

    /// A script that is not yet in the cache.
    pub fn draft(&self, text: &[u8], flags: Option<Flags>) -> Result<Arc<Script>, Exhausted> {
        let lease = Lease::fixed(&self.budget, text.len() + OVERHEAD)?;
        Ok(Arc::new(Script { text: text.into(), flags, program: Program::script(), lease }))
    }

    /// Finds a script by its SHA-1 in either letter case, which counts as a use.
    pub fn find(&mut self, name: &[u8]) -> Option<Arc<Script>> {
        let name = Name::try_from(name).ok()?.map(|digit| digit.to_ascii_lowercase());
        let (script, rank) = self.by_name.get_mut(&name)?;
        self.time += 1;
        self.by_rank.remove(rank);
        rank.1 = self.time;
        self.by_rank.insert(*rank, name);
        Some(Arc::clone(script))
    }

    /// Returns whether it is kept. A script of `EVAL` never pushes a loaded one out, and no script
    /// takes the name of another.
    pub fn keep(&mut self, name: Name, script: &Arc<Script>, is_loaded: bool) -> bool {
        match self.by_name.get(&name) {
            Some((known, _)) if known.text != script.text => return false,
            Some((_, (was_loaded, _))) if *was_loaded || !is_loaded => return true,
            _ => self.remove(name),
        }
        let Some(room) = self.limit.checked_sub(script.lease.bytes()) else { return false };
        while self.size > room {
            match self.by_rank.first_key_value() {
                Some((&(was_loaded, _), &name)) if is_loaded || !was_loaded => self.remove(name),
                _ => return false,
            }
        }
        (self.time, self.size) = (self.time + 1, self.size + script.lease.bytes());
        self.by_rank.insert((is_loaded, self.time), name);
        self.by_name.insert(name, (Arc::clone(script), (is_loaded, self.time)));
        true
    }

    fn remove(&mut self, name: Name) {
        if let Some((script, rank)) = self.by_name.remove(&name) {
            self.by_rank.remove(&rank);
            self.size -= script.lease.bytes();
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new(&self.budget, self.limit);
    }
}
