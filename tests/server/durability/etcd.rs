//! The etcd witness, against the real etcd.

use std::fs;

use rustix::process::Signal;
use sealkv::{EtcdWitness, Store};
use sealkv_journal::Witness;
use sealkv_resp::Reply;

use super::assert_filled;
use crate::harness::{Client, Etcd, Home, bulk, error_code, free_address, ok, wait_until};

#[test]
fn it_is_a_compare_and_swap_for_each_key() {
    let Some(etcd) = Etcd::start() else { return };
    let [mut one, mut same, mut other] = ["", "/sealkv/witness", "/other"]
        .map(|key| etcd.witness(&format!("{}{key}", etcd.url), "ca", "client"));
    let record: Vec<u8> = (0..=255).collect();
    assert_eq!((one.read(), one.swap(Some(b"x"), b"y")), (Ok(None), Ok(false)));
    assert_eq!((one.swap(None, &record), same.swap(None, b"y")), (Ok(true), Ok(false)));
    assert_eq!((same.read(), other.read()), (Ok(Some(record.clone())), Ok(None)));
    assert_eq!(same.swap(Some(&record), b"next"), Ok(true));
    assert_eq!((one.swap(Some(&record), b"y"), one.read()), (Ok(false), Ok(Some(b"next".into()))));
}

#[test]
fn it_passes_over_a_dead_endpoint_reconnects_and_gives_up_on_a_silent_one() {
    let Some(mut etcd) = Etcd::start() else { return };
    let mut witness =
        etcd.witness(&format!("https://{},{}", free_address(), etcd.url), "ca", "client");
    assert_eq!(witness.swap(None, b"first"), Ok(true));
    etcd.restart();
    assert_eq!(witness.swap(Some(b"first"), b"second"), Ok(true));
    etcd.signal(Signal::STOP);
    assert!(witness.read().unwrap_err().contains("did not answer in time"));
    etcd.signal(Signal::CONT);
    wait_until(|| witness.read() == Ok(Some(b"second".into())));
}

#[test]
fn each_side_refuses_a_stranger_and_bad_files_are_named() {
    let Some(etcd) = Etcd::start() else { return };
    let home = Home::default();
    home.fill(&etcd.flags(), 10);
    let [ca, stranger, key] =
        ["ca.pem", "stranger.pem", "stranger.key"].map(|name| etcd.file(name));
    for (flags, cause) in [
        (format!("--witness-ca {stranger}"), "its certificate is refused"),
        (format!("--witness-cert {stranger} --witness-key {key}"), "check the client certificate"),
        (format!("--witness-key {key}"), "key is not its certificate's"),
        (format!("--witness-key {ca}"), "not an unencrypted private key"),
        (format!("--witness-ca {key}"), "CA is not a certificate"),
        ("--witness-ca missing.pem".into(), "missing.pem"),
        (format!("--witness etcd:{}", etcd.url.replace("https", "http")), "has http://"),
        (format!("--witness etcd:{}/another", etcd.url), "no record of this store"),
    ] {
        home.refuses(&mut home.command(&format!("{} {flags}", etcd.flags())), &[cause]);
    }
    let saved = format!("\u{feff}{}", fs::read_to_string(ca).unwrap().replace('\n', "\r\n"));
    fs::write(home.path("ca.pem"), saved).unwrap();
    assert_filled(&home.start(&format!("{} --witness-ca ca.pem", etcd.flags())), 10);
}

#[test]
fn writes_fail_while_it_is_away_and_resume_when_it_is_back() {
    let Some(mut etcd) = Etcd::start() else { return };
    let (home, flags) = (Home::default(), format!("--fsync always {}", etcd.flags()));
    let server = home.start_logged(&flags);
    assert!(!server.notice.contains("Not proof against"), "{}", server.notice);
    let mut client = server.client();
    client.fill(100);
    home.copy("data", "old");

    etcd.kill();
    assert_eq!(error_code(&client.call(&["SET", "doubtful", "write"])), Some("UNCONFIRMED"));
    let Reply::Error(refusal) = client.call(&["SET", "refused", "write"]) else { panic!() };
    let refusal = String::from_utf8(refusal).unwrap();
    assert!(refusal.starts_with("MISCONF") && refusal.contains(&etcd.url), "{refusal}");
    assert_eq!(client.call(&["GET", &Client::key(1)]), bulk(Client::value(1)));
    etcd.restart();
    wait_until(|| client.call(&["SET", &Client::key(100), &Client::value(100)]) == ok());
    assert_eq!(error_code(&client.call(&["DEL", "doubtful"])), None);
    assert!(home.errors().contains("etcd"), "{}", home.errors());
    server.stop(Signal::KILL);

    let old = format!("{flags} --dir old --key-file data.key");
    home.refuses(&mut home.command(&old), &["older"]);
    assert_filled(&home.start(&flags), 101);
    etcd.kill();
    home.refuses(&mut home.command(&flags), &[&etcd.url, "bring that back"]);
}

#[test]
fn a_library_store_refuses_an_old_folder_by_it() {
    let Some(etcd) = Etcd::start() else { return };
    let home = Home::default();
    let open = || {
        let [ca, certificate, key] = ["ca.pem", "client.pem", "client.key"]
            .map(|name| fs::read_to_string(etcd.file(name)).unwrap());
        let witness = EtcdWitness::new(&etcd.url, &ca, &certificate, &key).unwrap();
        Store::builder().witness(witness).open(home.path("data"))
    };
    open().unwrap().put("token", "unused").unwrap();
    home.copy("data", "old");
    open().unwrap().put("token", "redeemed").unwrap();
    assert_eq!(open().unwrap().get("token").unwrap().unwrap(), b"redeemed");
    home.copy("old", "data");
    let refusal = open().err().unwrap().to_string();
    assert!(refusal.contains("older") && !home.path("data.witness").exists(), "{refusal}");
}
