//! What only the modes with an enclave do, and how they are found or refused.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::thread;
use std::time::Duration;

use sealkv_attest::DEVELOPMENT_SIGNER;

use crate::harness::{Client, Server, bulk, image, ok, refusal, sealkv};

fn exits(client: &mut Client) -> u64 {
    client.info("enclave_exits").parse().unwrap()
}

fn refuse_image(image: &Path) -> String {
    refusal(sealkv(&["serve", "--port", "0", "--enclave"]).arg(image))
}

#[test]
fn sgx_mode_without_sgx_says_what_is_missing_and_never_falls_back() {
    if fs::exists("/dev/sgx_enclave").unwrap() {
        return eprintln!("skipped: this machine has SGX");
    }
    let line = refusal(&mut sealkv(&["serve", "--port", "0", "--mode", "sgx"]));
    assert!(line.contains("/dev/sgx_enclave") && line.contains("--mode emulated"), "{line}");

    let mut unnamed = Command::new(env!("CARGO_BIN_EXE_sealkv"));
    let server = Server::spawn(unnamed.args(["serve", "--port", "0"]), None);
    assert_eq!(server.client().info("enclave_mode"), "native");
    assert!(refusal(unnamed.args(["--enclave", "image.sgxs"])).contains("/dev/sgx_enclave"));
}

#[test]
fn an_installed_sealkv_prints_the_command_that_makes_its_image_and_then_finds_it() {
    let prefix = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let prefix = prefix.path().canonicalize().unwrap();
    let (program, folder) = (prefix.join("bin/sealkv"), prefix.join("lib/sealkv"));
    fs::create_dir(prefix.join("bin")).unwrap();
    fs::hard_link(env!("CARGO_BIN_EXE_sealkv"), &program).unwrap();
    let mut serve = Command::new(program);
    serve.args(["serve", "--port", "0", "--mode", "emulated"]).env_remove("SEALKV_ENCLAVE_DIR");
    let line = refusal(&mut serve);
    assert!(line.contains(&format!("cargo xtask enclave --out '{}'", folder.display())), "{line}");

    let Some(image) = image() else { return };
    fs::create_dir(prefix.join("lib")).unwrap();
    std::os::unix::fs::symlink(image.parent().unwrap(), folder).unwrap();
    assert_eq!(Server::spawn(&mut serve, None).client().info("enclave_mode"), "emulated");
}

#[test]
fn evidence_names_the_image_and_its_signer() {
    let Some(image) = image() else { return };
    let measurement = hex::encode(sealkv_attest::sha256(&fs::read(image).unwrap()));
    let server = Server::start(&[]);
    let attest = |signer: &str, measurement: &str| {
        let mut attest = sealkv(&["attest", "--allow-simulation", "--port", &server.port()]);
        attest.args(["--mrsigner", signer, "--mrenclave", measurement]).output().unwrap()
    };
    let signer = hex::encode(DEVELOPMENT_SIGNER);
    let output = attest(&signer, &measurement);
    assert!(output.status.success(), "{output:?}");
    assert!(!attest(&measurement, &measurement).status.success());
    assert!(!attest(&signer, &signer).status.success());
}

#[test]
fn a_missing_changed_or_wrongly_signed_image_is_refused() {
    let Some(image) = image() else { return };
    let folder = tempfile::tempdir().unwrap();
    let copy = folder.path().join("copy.sgxs");
    assert!(refuse_image(&copy).contains("cannot read the image"));
    let (pages, signature) =
        (fs::read(&image).unwrap(), fs::read(image.with_extension("sig")).unwrap());
    fs::write(&copy, &pages).unwrap();
    assert!(refuse_image(&copy).contains("copy.sig"));

    let changed =
        |bytes: &[u8], at: usize| [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
    let (first_data, svn) = (3 * 64, 1026);
    for (pages, signature, cause) in [
        (changed(&pages, first_data), signature.clone(), "not the image that its signature is for"),
        (pages.clone(), changed(&signature, svn), "signature is not valid"),
        (pages.clone(), b"text".to_vec(), "not an SGX signature"),
        (vec![b'x'; 4096], signature.clone(), "not an SGXS image"),
    ] {
        fs::write(&copy, pages).unwrap();
        fs::write(copy.with_extension("sig"), signature).unwrap();
        let line = refuse_image(&copy);
        assert!(line.contains(cause), "{line}");
    }
}

#[test]
fn what_the_image_cannot_hold_is_refused_with_the_command_that_builds_a_larger_one() {
    let Some(_) = image() else { return };
    for (flag, value, advice) in [
        ("--trusted-memory", "1gb", "cargo xtask enclave --heap 1425mb"),
        ("--buffer-memory", "1gb", "cargo xtask enclave --heap 1617mb"),
        ("--threads", "9", "room for 8 threads"),
    ] {
        let line = refusal(&mut sealkv(&["serve", "--port", "0", "--threads", "1", flag, value]));
        assert!(line.contains(advice), "{line}");
    }
}

#[test]
fn the_tuned_kernel_runs_inside() {
    let Some(_) = image() else { return };
    let backend = Server::start(&[]).client().info("crypto_backend");
    assert!(["aes-ni", "vaes"].contains(&backend.as_str()), "{backend}");
}

#[test]
#[ignore = "needs 1 GiB of memory; `cargo xtask test` runs it"]
fn the_arena_grows_beyond_the_heap() {
    let Some(_) = image() else { return };
    let server = Server::start(&[]);
    let mut client = server.client();
    let value = |number: usize| Client::value(number).repeat((8 << 20) / Client::value(0).len());
    for number in 0..100 {
        assert_eq!(client.call(&["SET", &Client::key(number), &value(number)]), ok());
    }
    assert!(client.info("arena_used").parse::<u64>().unwrap() > 768 << 20);
    for number in [0, 50, 99] {
        assert!(client.call(&["GET", &Client::key(number)]) == bulk(value(number)));
    }
}

#[test]
#[ignore = "needs the machine to itself; `cargo xtask test` runs it"]
fn a_busy_enclave_seldom_exits_and_an_idle_one_sleeps() {
    const KEYS: usize = 200_000;
    let Some(_) = image() else { return };
    if thread::available_parallelism().unwrap().get() < 2 {
        return eprintln!("skipped: a worker polls only with two cores");
    }
    let server = Server::start(&["--threads", "1"]);
    let mut client = server.client();
    // A worker that loses its core to other work must sleep, so a round may be tried again.
    let mut rounds = (0..5).map(|_| {
        let before = exits(&mut client);
        client.fill(KEYS);
        assert_eq!(client.get_all(KEYS).last(), Some(&bulk(Client::value(KEYS - 1))));
        (before, exits(&mut client) - before)
    });
    let quiet = rounds.find(|(_, busy)| *busy < 2 * KEYS as u64 / 1000);
    let (before, busy) = quiet.expect("every round had an exit for each 1,000 requests, or more");

    let (time, wait) = (server.cpu_time(), Duration::from_secs(3));
    thread::sleep(wait);
    let spent = server.cpu_time() - time;
    assert!(spent < wait / 10, "it polls while idle: {spent:?}");
    assert!(exits(&mut client) > before + busy + 10, "sleeps are exits, and must be counted");
    eprintln!("{busy} exits in {} requests; idle for {wait:?} took {spent:?}", 2 * KEYS);
}
