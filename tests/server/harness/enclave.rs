//! The mode in which tests run their servers. `cargo xtask test` runs them all in both.

use std::env;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// `native`, or `emulated` if `SEALKV_TEST_MODE` says so.
pub fn mode() -> &'static str {
    match env::var("SEALKV_TEST_MODE").as_deref() {
        Ok("emulated") => "emulated",
        Ok("native") | Err(_) => "native",
        Ok(other) => panic!("SEALKV_TEST_MODE is native or emulated, not {other}"),
    }
}

/// The image, for a test that needs the enclave. In native mode it says that the test is skipped.
pub fn image() -> Option<PathBuf> {
    if mode() == "native" {
        // Not `eprintln!`, whose text shows only when a test fails.
        let _ = writeln!(
            io::stderr(),
            "skipped emulated mode: `cargo xtask test` builds the image and runs it"
        );
        return None;
    }
    let target = Path::new(env!("CARGO_BIN_EXE_sealkv")).ancestors().nth(2).unwrap();
    let folder = env::var_os("SEALKV_ENCLAVE_DIR").map_or(target.join("enclave"), PathBuf::from);
    Some(folder.join("sealkv-enclave.sgxs"))
}
