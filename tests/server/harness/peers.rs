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

/// etcd, or `None` after a note that the caller is skipped.
pub fn etcd() -> Option<Command> {
    locate("SEALKV_ETCD_DIR", "etcd").map(|folder| Command::new(Path::new(&folder).join("etcd")))
}

/// `openssl` with these words, or `None` after a note that the caller is skipped.
pub fn openssl(words: &str) -> Option<Command> {
    if Command::new("openssl").arg("version").output().is_err() {
        skip("there is no openssl");
        return None;
    }
    let mut command = Command::new("openssl");
    command.args(words.split(' '));
    Some(command)
}

fn locate(variable: &str, what: &str) -> Option<std::ffi::OsString> {
    let place = env::var_os(variable);
    if place.is_none() {
        skip(&format!("no {what}, as {variable} is not set; see `cargo xtask`"));
    }
    place
}

fn skip(reason: &str) {
    assert!(env::var_os("SEALKV_REQUIRE_PEERS").is_none(), "{reason}");
    say_skipped(reason);
}

/// The test harness would hide `eprintln!`.
pub fn say_skipped(reason: &str) {
    io::stderr().write_all(format!("skipped: {reason}\n").as_bytes()).unwrap();
}
