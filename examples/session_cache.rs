//! A bounded cache of sessions that threads share: `cargo run --example session_cache`.

use std::thread;
use std::time::Duration;

use sealkv::{EvictionPolicy, Store};

const SESSION_LIFE: Duration = Duration::from_secs(30 * 60);

fn log_in_many(store: &Store, worker: u32) -> sealkv::Result<()> {
    for user in 0..20_000 {
        store.put_with_ttl(format!("session:{worker}:{user}"), [0; 200], SESSION_LIFE)?;
        store.increment("logins", 1)?;
    }
    Ok(())
}

fn main() -> sealkv::Result<()> {
    // Only keys with an expiry are evicted, so the counter is safe.
    let store = Store::builder()
        .max_memory(8 << 20)
        .eviction_policy(EvictionPolicy::VolatileLru)
        .build()?;

    thread::scope(|scope| {
        let workers = [0, 1, 2, 3].map(|worker| {
            let store = store.clone();
            scope.spawn(move || log_in_many(&store, worker))
        });
        workers.into_iter().try_for_each(|worker| worker.join().expect("a worker panicked"))
    })?;

    let stats = store.stats();
    println!("logins: {}", store.increment("logins", 0)?);
    println!(
        "keys kept: {}, evicted: {}, arena: {} KiB",
        stats.keys,
        stats.evicted_keys,
        stats.arena_size / 1024
    );
    Ok(())
}
