//! Copies of one store that run at the same time.

use std::collections::HashSet;
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::thread;

use rustix::process::Signal;
use sealkv_resp::Reply;

use crate::harness::{Client, Etcd, Home, Server, error_code, free_address, wait_until};

const TOKENS: usize = 60;

/// Tries to redeem each token, until the server refuses or is gone. Returns those that it got.
fn redeem(address: SocketAddr, tried: &AtomicUsize) -> Vec<usize> {
    let Ok(mut stream) = TcpStream::connect(address) else { return Vec::new() };
    let mut lines = BufReader::new(stream.try_clone().unwrap()).lines().map_while(Result::ok);
    let mut redeemed = Vec::new();
    for token in 0..TOKENS {
        let _ = stream.write_all(format!("GETDEL {}\r\n", Client::key(token)).as_bytes());
        match lines.next().as_deref() {
            Some("$16") if lines.next() == Some(Client::value(token)) => redeemed.push(token),
            Some("$-1") => {}
            _ => break,
        }
        tried.fetch_add(1, SeqCst);
    }
    redeemed
}

/// A clone starts while the original redeems tokens, or just before. Whichever of them is allowed
/// to, it goes for all the tokens.
fn race(witness: impl Fn(usize) -> String) {
    for (round, head_start) in [0, 0, 1, 20].into_iter().enumerate() {
        let home = Home::default();
        let flags = format!("--fsync always --key-file key {}", witness(round));
        let original = home.start_logged(&flags);
        original.client().fill(TOKENS);
        home.copy("data", "clone");
        let (address, tried) = (free_address(), AtomicUsize::new(0));
        let mut command = home.command(&format!("{flags} --dir clone --port {}", address.port()));
        let mut start_clone = || Server::launch(command.stderr(Stdio::null()), address);

        let mut early = (round == 0).then(&mut start_clone);
        early.iter_mut().for_each(Server::await_ready);
        let redeemed = thread::scope(|scope| {
            let first = scope.spawn(|| redeem(original.address, &tried));
            wait_until(|| tried.load(SeqCst) >= head_start);
            let is_ready = early.is_some();
            let mut clone = early.unwrap_or_else(start_clone);
            let second = (is_ready || clone.gets_ready()).then(|| redeem(address, &tried));
            [first.join().unwrap(), second.unwrap_or_default()].concat()
        });
        assert_eq!(HashSet::<_>::from_iter(&redeemed).len(), redeemed.len(), "{redeemed:?}");
        assert_eq!(redeemed.len(), TOKENS);
    }
}

/// Two clones of one stopped store start at once, and each goes for all the tokens if it may.
fn race_from_the_start(flags: &str) {
    let home = Home::default();
    let flags = format!("--fsync always --key-file key {flags}");
    let original = home.start(&flags);
    original.client().fill(TOKENS);
    assert!(original.stop(Signal::TERM).0.success());
    home.copy("data", "clone");
    let run = |dir: &str| {
        let address = free_address();
        let mut command = home.command(&format!("{flags} --dir {dir} --port {}", address.port()));
        let mut server = Server::launch(command.stderr(Stdio::null()), address);
        server.gets_ready().then(|| redeem(address, &AtomicUsize::new(0)))
    };
    let mut redeemed = thread::scope(|scope| {
        ["data", "clone"].map(|dir| scope.spawn(move || run(dir))).map(|it| it.join().unwrap())
    });
    redeemed.sort();
    assert_eq!(redeemed, [None, Some((0..TOKENS).collect())]);
}

#[test]
fn on_a_file_witness_no_token_is_redeemed_twice() {
    race(|_| "--witness file:witness".into());
    (0..3).for_each(|_| race_from_the_start("--witness file:witness"));
}

#[test]
fn on_etcd_no_token_is_redeemed_twice() {
    let Some(etcd) = Etcd::start() else { return };
    race(|round| format!("{} --witness etcd:{}/round-{round}", etcd.flags(), etcd.url));
    for round in 0..3 {
        race_from_the_start(&format!("{} --witness etcd:{}/start-{round}", etcd.flags(), etcd.url));
    }
}

#[test]
fn a_fenced_server_acknowledges_nothing_stops_and_never_starts_again() {
    let home = Home::default();
    let original = home.start_logged("--fsync always");
    let mut client = original.client();
    client.fill(10);
    home.copy("data", "clone");
    let clone = home.start("--dir clone --key-file data.key --witness file:data.witness");

    client.send(b"SET late write\r\n");
    let reply = client.receive();
    let is_refusal = |reply: &Reply| matches!(error_code(reply), Some("FENCED" | "UNCONFIRMED"));
    assert!(reply.as_ref().is_none_or(is_refusal), "{reply:?}");
    assert_eq!(original.end().0.code(), Some(1));
    assert!(home.errors().contains("stopped serving data: it is fenced"), "{}", home.errors());

    assert_eq!(clone.client().call(&["GET", "late"]), Reply::Null);
    assert!(clone.stop(Signal::TERM).0.success());
    home.refuses(&mut home.command(""), &["copy"]);
}
