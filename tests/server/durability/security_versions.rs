//! EGETKEY in the emulator: data follows a rise in either security version, and never a fall.

use std::fs;
use std::path::Path;
use std::process::Command;

use rustix::process::Signal;

use super::assert_filled;
use crate::harness::{Home, Server, image, openssl};

/// Fills a store under `older`, and goes on with it under `newer`, in whatever way each stops.
fn rises(home: &Home, mut older: Command, mut newer: Command, refusal: &str) {
    let server = Server::spawn(older.args(["--arena-file", "arena"]), None);
    server.client().fill(500);
    assert!(server.stop(Signal::TERM).0.success());
    let before = home.files().into_iter().filter(|(path, _)| path.starts_with(home.path("data")));
    let before: Vec<_> = before.map(|(path, _)| path).collect();

    let server = Server::spawn(newer.args(["--arena-file", "arena"]), None);
    assert_filled(&server, 500);
    assert!(before.iter().all(|path| !path.exists()), "a file under the old keys is left");
    server.stop(Signal::KILL);
    home.refuses(&mut older, &[refusal]);
    assert_filled(&Server::spawn(&mut newer, None), 500);
}

#[test]
fn data_survives_a_microcode_update_and_the_older_cpu_opens_none_of_it() {
    let Some(_) = image() else { return };
    let home = Home::default();
    let [older, newer, mut mistyped] =
        ["2", "03030303020202020202020202020202", "newest"].map(|cpusvn| {
            let mut command = home.command("");
            command.env("SEALKV_EMULATED_CPUSVN", cpusvn);
            command
        });
    rises(&home, older, newer, "CPU security version");
    home.refuses(&mut mistyped, &["SEALKV_EMULATED_CPUSVN"]);
}

/// The flag that runs `image` as the development key would sign it after `change`.
fn signed_again(home: &Home, image: &Path, change: fn(&mut [u8])) -> Option<&'static str> {
    let mut sigstruct = fs::read(image.with_extension("sig")).unwrap();
    change(&mut sigstruct);
    fs::write(home.path("signed"), [&sigstruct[..128], &sigstruct[900..1028]].concat()).unwrap();
    let key = concat!(env!("CARGO_MANIFEST_DIR"), "/crates/enclave/development-key.pem");
    let output = openssl("dgst -sha256 -sign")?.arg(key).arg(home.path("signed")).output().unwrap();
    sigstruct.splice(516..900, output.stdout.into_iter().rev());
    fs::copy(image, home.path("changed.sgxs")).unwrap();
    fs::write(home.path("changed.sig"), sigstruct).unwrap();
    Some("--enclave changed.sgxs")
}

/// Where a SIGSTRUCT has these fields.
const ATTRIBUTES: usize = 928;
const ISVSVN: usize = 1026;

#[test]
fn data_survives_an_upgrade_and_the_older_enclave_opens_none_of_it() {
    let home = Home::default();
    let upgrade = image().and_then(|image| signed_again(&home, &image, |it| it[ISVSVN] += 1));
    let Some(upgrade) = upgrade else { return };
    rises(&home, home.command(""), home.command(upgrade), "start the newer image");
}

#[test]
fn a_debug_enclave_has_other_keys() {
    let home = Home::default();
    let debug = image().and_then(|image| signed_again(&home, &image, |it| it[ATTRIBUTES] |= 2));
    let Some(debug) = debug else { return };
    home.fill("", 10);
    home.refuses(&mut home.command(debug), &["wrong key"]);
}

#[test]
fn a_development_store_moves_between_native_and_emulated_mode() {
    let Some(_) = image() else { return };
    let home = Home::default();
    for (round, mode) in ["native", "emulated", "native", "emulated"].into_iter().enumerate() {
        let server = home.start(&format!("--mode {mode} --fsync always"));
        assert_filled(&server, 100 * round);
        server.client().fill(100 * (round + 1));
    }
}
