//! Clean stops, and what a start says and does.

use std::fs::{self, File};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::unix::fs::PermissionsExt;

use memchr::memmem;
use rustix::process::Signal;
use sealkv_resp::Reply;

use super::{assert_filled, assert_says};
use crate::harness::{Client, Home, Server, bulk, error_code, free_address, ok, wait_until};

#[test]
fn a_clean_stop_keeps_everything_at_each_fsync_level_and_with_other_settings() {
    for level in ["always", "EverySec", "no"] {
        let home = Home::default();
        home.fill(&format!("--fsync {level} --threads 3"), 3000);
        let server = home.start("--threads 1 --trusted-memory 1mb");
        assert_filled(&server, 3000);
        assert_eq!(server.client().call(&["SAVE"]), ok());
        assert_eq!(server.stop(Signal::INT).1, "Stopped\n");
        assert_filled(&home.start("--threads 4 --trusted-memory 16mb"), 3000);
    }
}

#[test]
fn a_start_says_where_its_data_came_from_and_what_the_recipe_lacks() {
    let home = Home::default();
    let first = home.start("");
    for words in ["this one is new", "dir data", "not always", "not a remote etcd"] {
        assert_says(&first, words);
    }
    drop(first);
    let second = home.start("--fsync always");
    assert_says(&second, "from the snapshot and the log");
    assert!(!second.notice.contains("not always") && !second.notice.contains("memory only"));
}

#[test]
fn a_config_file_can_place_every_file() {
    let home = Home::default();
    let settings = "fsync = 'Always'\nwitness = 'FILE:elsewhere'\nkey_file = 'secret'\n";
    fs::write(home.path("sealkv.toml"), settings).unwrap();
    home.fill("--config sealkv.toml", 10);
    assert!(home.path("elsewhere").exists() && home.path("secret").exists());
    assert!(!home.path("data.witness").exists() && !home.path("data.key").exists());
    let server = home.start("--config sealkv.toml --dir ./data/");
    assert_eq!(server.client().config("appendfsync"), bulk("always"));
    assert_filled(&server, 10);
}

#[test]
fn every_file_is_private_and_holds_no_plaintext() {
    let home = Home::default();
    let server = home.start("--arena-file arena");
    let mut client = server.client();
    client.fill(2000);
    assert_eq!(client.call(&["SAVE"]), ok());
    assert_eq!(client.call(&["SET", "key:00 large", &"value:".repeat(300_000)]), ok());
    assert!(server.stop(Signal::TERM).0.success());

    let files = home.files();
    let in_folder = files.iter().filter(|(path, _)| path.starts_with(home.path("data")));
    assert!(in_folder.map(|(_, bytes)| bytes.len()).sum::<usize>() > 1_800_000);
    for (path, bytes) in files {
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{path:?}");
        assert!(
            ["key:00", "value:"].iter().all(|text| memmem::find(&bytes, text.as_bytes()).is_none())
        );
    }
}

#[test]
fn only_a_folder_that_may_have_an_owner_gets_as_far_as_a_public_port() {
    // The test holds the port, so none is ever opened.
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let flags = format!("--bind 0.0.0.0 --port {}", taken.local_addr().unwrap().port());
    let home = Home::default();
    home.refuses(&mut home.command(&flags), &["loopback only"]);
    home.fill("", 1);
    home.refuses(&mut home.command(&flags), &["already in use"]);
}

/// A server whose load cannot end while the returned lock on its witness is held.
fn held_in_its_load(home: &Home) -> (Server, Client, File) {
    home.fill("", 100);
    let (witness, address) = (File::open(home.path("data.witness")).unwrap(), free_address());
    witness.lock_shared().unwrap();
    let server = Server::launch(&mut home.command(&format!("--port {}", address.port())), address);
    wait_until(|| TcpStream::connect(address).is_ok());
    let mut client = server.client();
    assert_eq!(error_code(&client.call(&["GET", &Client::key(7)])), Some("LOADING"));
    (server, client, witness)
}

#[test]
fn a_long_load_answers_loading_and_then_serves_the_same_connection() {
    let home = Home::default();
    let (mut server, mut client, witness) = held_in_its_load(&home);
    drop(witness);
    server.await_ready();
    assert_eq!(client.call(&["DBSIZE"]), Reply::Integer(100));
}

#[test]
fn a_signal_during_a_load_ends_it_before_any_ready_line() {
    let home = Home::default();
    let (server, _, witness) = held_in_its_load(&home);
    let (status, output) = server.stop(Signal::TERM);
    assert_eq!((status.code(), output.as_str()), (Some(0), "Stopped\n"));
    drop(witness);
    assert_filled(&home.start(""), 100);
}

#[test]
fn a_check_reads_a_folder_and_writes_nothing() {
    let home = Home::default();
    home.refuses(&mut home.command("--verify-only"), &["data is not verified"]);
    assert!(!home.path("data").exists());
    home.fill("", 1000);
    let before = home.files();
    let output = home.command("--verify-only").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(
        output.status.success() && report.contains("nothing acknowledged is missing"),
        "{output:?}"
    );
    assert!(home.files() == before);
}
