//! Outside programs. `cargo xtask test` installs them and says where they are.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

/// One of Valkey's programs, or `None` after a note that the caller is skipped.
pub fn valkey(program: &str) -> Option<Command> {
    locate("SEALKV_VALKEY_DIR", program)
        .map(|folder| Command::new(Path::new(&folder).join(program)))
}

/// pytest on these files of `tests/python`, or `None` after a note that the caller is skipped.
pub fn pytest(files: &[&str]) -> Option<Command> {
    let mut python = Command::new(locate("SEALKV_PYTHON", "Python clients")?);
    python.args(["-B", "-m", "pytest", "-q", "-p", "no:cacheprovider"]).args(files);
    python.current_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/python"));
    Some(python)
}

/// The tests in `tests/node`, or `None` after a note that the caller is skipped.
pub fn node_tests() -> Option<Command> {
    let folder = PathBuf::from(locate("SEALKV_NODE_DIR", "node-redis")?);
    let mut node = Command::new(folder.join("node"));
    node.arg(Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/node/clients.test.js"));
    node.env("NODE_PATH", folder.join("node_modules"));
    Some(node)
}

/// The tests in `tests/go`, or `None` after a note that the caller is skipped.
pub fn go_tests() -> Option<Command> {
    locate("SEALKV_GO_TEST", "go-redis").map(Command::new)
}

/// Prometheus's exporter for Redis, or `None` after a note that the caller is skipped.
pub fn exporter() -> Option<Command> {
    locate("SEALKV_EXPORTER", "exporter").map(Command::new)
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
