//! Outside programs. `cargo xtask test` installs them and says where they are.

use std::env;
use std::io::{self, Write};
use std::path::Path;
use std::process::Command;

/// One of Valkey's programs, or `None` after a note that the caller is skipped.
pub fn valkey(program: &str) -> Option<Command> {
    locate("SEALKV_VALKEY_DIR", program)
        .map(|folder| Command::new(Path::new(&folder).join(program)))
}

/// A Python that has redis-py and pytest, or `None` after a note that the caller is skipped.
pub fn python() -> Option<Command> {
    locate("SEALKV_PYTHON", "redis-py").map(Command::new)
}

fn locate(variable: &str, what: &str) -> Option<std::ffi::OsString> {
    let place = env::var_os(variable);
    if place.is_none() {
        assert!(env::var_os("SEALKV_REQUIRE_PEERS").is_none(), "{variable} is not set");
        // The test harness would hide `eprintln!`.
        let note = format!("skipped: no {what}, as {variable} is not set; see `cargo xtask`\n");
        io::stderr().write_all(note.as_bytes()).unwrap();
    }
    place
}
