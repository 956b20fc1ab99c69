//! Applying effects that another engine recorded. Expiry and the memory limit are off meanwhile,
//! since the effects say what expired and what was evicted.

use super::Transaction;
use super::batch::STAGE_WIDTH;
use crate::error::Result;
use crate::{Change, Effect, Key, Keyspace};

impl Transaction<'_> {
    /// Applies effects in order, up to the first that fails. Lock [`Locks::ALL`](crate::Locks::ALL).
    pub fn replay(&mut self, effects: &[Effect<'_>]) -> Result<()> {
        (self.context.expires, self.obeys_limit) = (false, false);
        let outcome = effects.chunks(STAGE_WIDTH).try_for_each(|group| self.replay_group(group));
        (self.context.expires, self.obeys_limit) = (true, true);
        outcome
    }

    fn replay_group(&mut self, effects: &[Effect<'_>]) -> Result<()> {
        let mut keys = [self.engine.key(Keyspace(0), &[])?; STAGE_WIDTH];
        let keys = &mut keys[..effects.len()];
        for (hashed, effect) in keys.iter_mut().zip(effects) {
            if let Effect::Key { keyspace, key, .. } = *effect {
                *hashed = self.engine.key(keyspace, key)?;
            }
        }
        self.stage(keys);
        effects.iter().zip(keys).try_for_each(|(effect, key)| self.replay_one(effect, key))
    }

    fn replay_one(&mut self, effect: &Effect<'_>, key: &Key<'_>) -> Result<()> {
        match *effect {
            Effect::Flush(keyspace) => self.flush(keyspace),
            Effect::FlushAll => self.flush_all(),
            Effect::Key { change, .. } => match change {
                Change::Put(value) => self.put(key, value),
                Change::WriteAt { offset, bytes } => self.write_at(key, offset, bytes).map(drop),
                Change::Expiry(expiry) => self.set_expiry(key, expiry).map(drop),
                Change::Removed(_) => self.remove(key).map(drop),
            },
        }
    }
}
