//! Plays a host that rolls the arena back to revive a spent token: `cargo run --example rollback`.

use std::error::Error;
use std::fs;
use std::io::Write;

use sealkv::{ErrorKind, Store};

fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let arena = folder.path().join("arena");
    let store = Store::builder().arena_file(&arena).build()?;
    for number in 0..1000 {
        store.put(format!("token:{number}"), "unspent")?;
    }

    let before = fs::read(&arena)?;
    let readable = before.windows(7).any(|bytes| bytes == b"unspent");
    println!("the host can read the values: {readable}");

    store.put("token:7", "spent")?;
    fs::OpenOptions::new().write(true).open(&arena)?.write_all(&before)?;
    match store.get("token:7") {
        Err(error) if error.kind() == ErrorKind::Integrity => println!("caught: {error}"),
        other => return Err(format!("the rollback was not noticed: {other:?}").into()),
    }
    Ok(())
}
