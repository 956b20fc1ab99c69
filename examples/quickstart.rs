//! The whole job in five lines: `cargo run --example quickstart`.

fn main() -> sealkv::Result<()> {
    let store = sealkv::Store::new()?;
    store.put("greeting", "hello")?;
    let value = store.get("greeting")?.unwrap_or_default();
    println!("{}", String::from_utf8_lossy(&value));
    Ok(())
}
