//! An engine that gets nothing but another's effects.

use std::boxed::Box;
use std::vec::Vec;

use crate::arena::HeapSource;
use crate::{
    Cause, Change, Config, Effect, EffectSink, Engine, Keyspace, Locks, NoEffects, Seed,
    UnixMillis, Value,
};

type Deferred = Box<dyn Fn(&Engine)>;

pub struct Sink {
    pub replica: Engine,
    /// The keys that went unasked.
    pub reclaimed: Vec<((Keyspace, Vec<u8>), Cause)>,
    /// The effects of an edit, which may yet be retracted.
    marked: Option<Vec<Deferred>>,
}

/// The replica's clock is far ahead, and a replay must not care.
fn replay(replica: &Engine, effect: Effect<'_>) {
    replica.lock(Locks::ALL, UnixMillis(1 << 60), &mut NoEffects).replay(&[effect]).unwrap();
}

impl Sink {
    pub fn new() -> Self {
        let config = Config { keyspaces: 20, ..Config::default() };
        let replica = Engine::new(&config, &Seed::new([255; 32]), &mut HeapSource).unwrap();
        Self { replica, reclaimed: Vec::new(), marked: None }
    }
}

impl EffectSink for Sink {
    fn record(&mut self, effect: &Effect<'_>) {
        let Effect::Key { keyspace, key, change } = *effect else {
            return replay(&self.replica, *effect);
        };
        if let Change::Removed(cause @ (Cause::Expired | Cause::Evicted)) = change {
            self.reclaimed.push(((keyspace, key.to_vec()), cause));
        }
        let Some(marked) = &mut self.marked else { return replay(&self.replica, *effect) };
        let (change, item) = match change {
            Change::Splice { at, removed, item } => (
                Change::Splice { at, removed, item: None },
                item.map(|it| (it.0.to_vec(), it.1.to_vec())),
            ),
            Change::Put(Value { kind, .. }) => {
                (Change::Put(Value { kind, ..Value::string(&[]) }), None)
            }
            Change::Removed(cause) => (Change::Removed(cause), None),
            _ => panic!("no edit has that effect"),
        };
        let key = key.to_vec();
        marked.push(Box::new(move |replica| {
            let mut change: Change<'_> = change;
            if let Change::Splice { item: slot, .. } = &mut change {
                *slot = item.as_ref().map(|(key, value)| (&key[..], &value[..]));
            }
            replay(replica, Effect::Key { keyspace, key: &key, change });
        }));
    }

    fn mark(&mut self) {
        self.marked = Some(Vec::new());
    }

    fn retract(&mut self) {
        self.marked = None;
    }

    fn commit(&mut self) {
        self.marked.take().into_iter().flatten().for_each(|effect| effect(&self.replica));
    }
}
