//! `kill -9`, torn writes and a full disk.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};
use std::thread;

use rustix::process::Signal;
use sealkv_resp::Reply;

use super::assert_filled;
use crate::harness::{Client, Home, Server, bulk, error_code, mode, ok, wait_until};

/// Sets both of a writer's keys to one number after another, until the server is gone. Odd
/// numbers take one command, and even ones a transaction.
fn count_up(address: SocketAddr, writer: usize, acknowledged: &AtomicI64) {
    let Ok(mut stream) = TcpStream::connect(address) else { return };
    let mut lines = BufReader::new(stream.try_clone().unwrap()).lines();
    for next in acknowledged.load(SeqCst) + 1.. {
        let (request, replies): (_, &[_]) = if next % 2 == 1 {
            (format!("MSET a{writer} {next} b{writer} {next}\r\n"), &["+OK"])
        } else {
            let request =
                format!("MULTI\r\nSET a{writer} {next}\r\nSET b{writer} {next}\r\nEXEC\r\n");
            (request, &["+OK", "+QUEUED", "+QUEUED", "*2", "+OK", "+OK"])
        };
        let _ = stream.write_all(request.as_bytes());
        for expected in replies {
            let Some(Ok(reply)) = lines.next() else { return };
            assert_eq!(reply, *expected);
        }
        acknowledged.store(next, SeqCst);
    }
}

fn counters(client: &mut Client, writer: usize) -> [i64; 2] {
    ["a", "b"].map(|name| match client.call(&["GET", &format!("{name}{writer}")]) {
        Reply::Null => 0,
        Reply::Bulk(digits) => str::from_utf8(&digits).unwrap().parse().unwrap(),
        other => panic!("{other:?}"),
    })
}

/// Kills a server amid writes and snapshots, again and again. `check` gets what a writer had been
/// told, and what it then finds.
fn kill_again_and_again(flags: &str, check: fn(i64, i64)) {
    let (home, mut random) = (Home::default(), fastrand::Rng::with_seed(4));
    let acknowledged = [(); 3].map(|()| AtomicI64::new(0));
    for round in 0..12 {
        let server = home.start(&format!("{flags} --threads {}", 1 + round % 3));
        let (address, mut client) = (server.address, server.client());
        for (writer, told) in acknowledged.iter().enumerate() {
            let [a, b] = counters(&mut client, writer);
            assert_eq!(a, b, "half of a command or a transaction was kept");
            check(told.swap(a, SeqCst), a);
        }
        thread::scope(|scope| {
            let goal = acknowledged[0].load(SeqCst) + random.i64(1..40);
            for (writer, told) in acknowledged.iter().enumerate() {
                scope.spawn(move || count_up(address, writer, told));
            }
            wait_until(|| acknowledged[0].load(SeqCst) >= goal);
            if random.bool() {
                client.call(&["BGSAVE"]);
            }
            server.stop(Signal::KILL);
        });
    }
}

#[test]
fn with_fsync_always_no_kill_loses_an_acknowledged_write() {
    kill_again_and_again("--fsync always --arena-file arena", |told, found| {
        assert!((told..=told + 1).contains(&found), "told {told}, found {found}");
    });
}

#[test]
fn with_weaker_levels_no_kill_raises_an_alarm_or_splits_a_command() {
    for flags in ["--fsync everysec", "--fsync no"] {
        kill_again_and_again(flags, |told, found| assert!(found <= told + 1));
    }
}

#[test]
fn a_torn_tail_is_repaired() {
    let home = Home::default();
    for (round, tail) in [vec![0x5a; 3], vec![0; 4096], vec![0xff; 700]].into_iter().enumerate() {
        let server = home.start("--fsync always");
        assert_filled(&server, 100 * round);
        server.client().fill(100 * (round + 1));
        server.stop(Signal::KILL);
        File::options().append(true).open(home.latest("log-")).unwrap().write_all(&tail).unwrap();
    }
    assert_filled(&home.start(""), 300);
}

#[test]
fn a_full_disk_stops_acknowledgements_and_loses_none() {
    let home = Home::default();
    // 8 or 16 MiB for each file, as shells differ in their unit.
    let script =
        "ulimit -f 16384 && exec \"$0\" serve --port 0 --dir data --fsync always --mode $1";
    let mut shell = Command::new("sh");
    shell.args(["-c", script, env!("CARGO_BIN_EXE_sealkv"), mode()]);
    let server = Server::spawn(shell.current_dir(home.path("")).stderr(Stdio::null()), None);
    let (mut client, value) = (server.client(), "v".repeat(200_000));
    let mut replies =
        (0..2000).map(|number| (number, client.call(&["SET", &Client::key(number), &value])));
    let (kept, refusal) = replies.find(|(_, reply)| *reply != ok()).expect("it never filled up");
    assert!(matches!(error_code(&refusal), Some("MISCONF" | "UNCONFIRMED")), "{refusal:?}");
    assert_eq!(error_code(&client.call(&["SET", "one", &value])), Some("MISCONF"));
    assert!(kept > 0 && client.call(&["GET", &Client::key(0)]) == bulk(&value));
    server.stop(Signal::KILL);

    let server = home.start("");
    assert!(server.client().get_all(kept).into_iter().all(|reply| reply == bulk(&value)));
    assert_eq!(server.client().call(&["SET", "room", "again"]), ok());
}

#[test]
fn a_stop_that_cannot_reach_the_witness_is_reported() {
    let home = Home::default();
    let server = home.start_logged("--fsync no");
    server.client().fill(10);
    let witness = fs::read(home.path("data.witness")).unwrap();
    fs::write(home.path("data.witness"), "something else").unwrap();
    assert_eq!(server.stop(Signal::TERM).0.code(), Some(1));
    assert!(home.errors().contains("the stop was not clean"), "{}", home.errors());
    fs::write(home.path("data.witness"), witness).unwrap();
    assert_eq!(home.start("").client().call(&["SET", "it", "starts"]), ok());
}
