//! Bad input is refused with its cause.

use std::vec;

use super::store::{MIB, Store, limited};
use crate::arena::HeapSource;
use crate::{
    BadInput, Config, ConfigError, Engine, Error, EvictionPolicy, Keyspace, Locks, MAX_KEY_LEN,
    MAX_VALUE_LEN, MIN_MEMORY, NoEffects, Seed, Value,
};

#[test]
fn oversized_keys_and_values_are_refused() {
    let store = Store::new(Config::default());
    let too_long = vec![0; MAX_VALUE_LEN + 1];
    let key = |keyspace, len| store.engine.key(Keyspace(keyspace), &too_long[..len]).err();
    assert_eq!(key(15, MAX_KEY_LEN), None);
    assert_eq!(key(0, MAX_KEY_LEN + 1), Some(BadInput::KeyTooLong.into()));
    assert_eq!(key(16, 1), Some(BadInput::UnknownKeyspace.into()));
    assert_eq!(store.put(0, &too_long), Err(BadInput::ValueTooLong.into()));
    for offset in [MAX_VALUE_LEN, usize::MAX] {
        let written =
            store.with(|transaction| transaction.write_at(&store.key(b"k"), offset, b"v"));
        assert_eq!(written, Err(BadInput::ValueTooLong.into()));
    }
    assert_eq!(store.stats().keys, 0);
}

#[test]
fn a_call_without_its_lock_is_an_error() {
    let (store, mut effects) = (Store::new(Config::default()), NoEffects);
    let (key, not_locked) = (store.key(b"k"), Some(Error::Invalid(BadInput::NotLocked)));
    assert_eq!(store.engine.lock(Locks::NONE, store.now, &mut effects).get(&key).err(), not_locked);
    let mut transaction = store.engine.lock(Locks::NONE.read(&key), store.now, &mut effects);
    assert_eq!(transaction.put(&key, Value::string(b"v")).err(), not_locked);
    assert_eq!(transaction.flush_all().err(), not_locked);
    assert_eq!(transaction.count(Keyspace(0)).err(), not_locked);
}

#[test]
fn settings_out_of_range_are_named() {
    let error = |config: Config| Engine::new(&config, &Seed::new([0; 32]), &mut HeapSource).err();
    let default = Config::default();
    assert_eq!(error(Config { trusted_memory: MIN_MEMORY, threads: 64, ..default }), None);
    assert_eq!(
        error(Config { trusted_memory: MIN_MEMORY - 1, ..default }),
        Some(ConfigError::TrustedMemoryTooSmall)
    );
    assert_eq!(error(Config { shards: Some(3), ..default }), Some(ConfigError::Shards));
    assert_eq!(
        error(limited(MIB - 1, EvictionPolicy::NoEviction)),
        Some(ConfigError::MemoryLimitTooSmall)
    );
}

#[test]
fn policy_names_are_read_as_people_type_them() {
    for policy in EvictionPolicy::ALL {
        assert_eq!(policy.name().parse(), Ok(*policy));
    }
    assert_eq!(" AllKeys_LRU ".parse(), Ok(EvictionPolicy::AllKeysLru));
    assert!("lru".parse::<EvictionPolicy>().is_err());
}
