//! Snapshots, rotation and checks, with a folder and without.

use sealkv_actors::{ConnectionId, ToTrusted};

use super::{Machine, await_reply, codes, eventually, with_keeper};
use crate::host::{Host, text};
use crate::owned::{APP, Client, owned};

fn fill(host: &mut Host, keys: usize) {
    host.ask(0, &(0..keys).map(|key| format!("SET {key} v{key};")).collect::<String>());
}

#[test]
fn save_parks_only_its_own_connection() {
    let (mut host, journal) = Machine::new().start();
    let other = host.connect();
    host.advance(5000);
    assert_eq!(host.ask(0, "SET k v;SAVE;LASTSAVE"), "+OK\r\n");
    assert_eq!(host.ask(other, "GET k"), "$1\r\nv\r\n");
    with_keeper(&journal, || {
        assert_eq!(eventually(|| host.exchange(0, "")), b"+OK\r\n:1800000005\r\n");
        assert_eq!(host.figure("rdb_changes_since_last_save"), 0);
        assert_eq!(host.figure("rdb_last_save_time"), 1_800_000_005);
    });
}

#[test]
fn save_is_answered_to_a_client_that_has_ended_its_input() {
    let (mut host, journal) = Machine::new().start();
    host.ask(0, "SAVE");
    host.deliver(ToTrusted::InputEnded(ConnectionId(0)));
    assert!(host.read(0).is_empty() && !host.sockets[0].closed);
    with_keeper(&journal, || assert_eq!(eventually(|| host.exchange(0, "")), b"+OK\r\n"));
    assert!(host.sockets[0].closed);
}

#[test]
fn a_stop_answers_a_save_that_it_cannot_wait_for() {
    let (mut host, _journal) = Machine::new().start();
    host.ask(0, "SAVE");
    host.deliver(ToTrusted::Stop);
    host.advance(1900);
    assert_eq!(host.read(0), "-ERR the server is stopping\r\n");
    assert!(host.stopped);
}

#[test]
fn bgsave_is_in_progress_from_its_reply_on() {
    let (mut host, journal) = Machine::new().start();
    assert_eq!(
        host.ask(0, "BGSAVE;BGSAVE;BGSAVE schedule;BGSAVE now;BGREWRITEAOF"),
        "+Background saving started\r\n-ERR Background save already in progress\r\n\
         +Background saving scheduled\r\n-ERR syntax error\r\n\
         +Background append only file rewriting scheduled\r\n"
    );
    assert_eq!(host.figure("rdb_bgsave_in_progress"), 1);
    with_keeper(&journal, || {
        assert_eq!(await_reply(&mut host, "SAVE"), b"+OK\r\n");
        assert_eq!(host.figure("rdb_bgsave_in_progress"), 0);
    });
}

#[test]
fn a_save_that_fails_says_why() {
    let machine = Machine::new();
    let (mut host, journal) = machine.start();
    machine.folder.set_full(true);
    with_keeper(&journal, || {
        assert_eq!(codes(&text(&await_reply(&mut host, "SAVE"))), ["-MISCONF"]);
        assert!(host.ask(0, "INFO").contains("rdb_last_bgsave_status:err"));
    });
}

#[test]
fn config_says_how_the_store_is_kept() {
    let values = |mut host: Host| host.ask(0, "CONFIG GET append*").replace("\r\n", " ");
    assert_eq!(
        values(Machine::always().start().0),
        "*4 $11 appendfsync $6 always $10 appendonly $3 yes "
    );
    assert!(values(Host::default()).ends_with("appendonly $2 no "));
}

#[test]
fn without_a_folder_there_is_nothing_to_save() {
    let refusals = Host::default().ask(0, "SAVE;BGSAVE;BGREWRITEAOF;LASTSAVE;SEALKV BACKUP");
    assert_eq!(refusals.matches("start the server with --dir").count(), 5, "{refusals}");
}

#[test]
fn a_store_in_memory_rotates_and_verifies_while_it_serves() {
    let mut host = Host::default();
    let other = host.connect();
    fill(&mut host, 20_000);
    for job in ["rotate", "verify"] {
        host.write(0, format!("SEALKV {job}\r\n"));
        (0..3).for_each(|_| assert!(host.round()));
        host.write(other, "SEALKV PROGRESS\r\nGET 7\r\n");
        host.round();
        let seen = text(&host.sockets[other].received);
        assert!(seen.contains(job) && seen.ends_with(":1000\r\n$2\r\nv7\r\n"), "{seen}");
        assert!(host.sockets[0].received.is_empty());
        assert_eq!(host.read(0), "+OK\r\n");
        host.read(other);
    }
    assert_eq!(host.ask(0, "SEALKV PROGRESS;GET 19999"), "$-1\r\n$6\r\nv19999\r\n");
}

#[test]
fn a_store_with_a_folder_rotates_and_verifies() {
    let machine = Machine::new();
    let (mut host, journal) = machine.start();
    fill(&mut host, 2000);
    with_keeper(&journal, || {
        assert_eq!(await_reply(&mut host, "SEALKV ROTATE"), b"+OK\r\n");
        assert_eq!(await_reply(&mut host, "SEALKV VERIFY"), b"+OK\r\n");
    });
    assert_eq!(machine.start().0.ask(0, "DBSIZE;GET 1999"), ":2000\r\n$5\r\nv1999\r\n");
}

#[test]
fn an_owned_store_wants_the_credential_even_from_a_user_who_may_do_anything() {
    let (mut host, owner) = owned(APP);
    let mut user = Client::logged_in(&mut host, "app", "hunter2");
    for words in ["ROTATE", "VERIFY", "BACKUP", "PROGRESS", "CLOCK RESET"] {
        assert_eq!(codes(&user.ask(&mut host, &format!("SEALKV {words}"))), ["-NOAUTH"]);
        assert_eq!(codes(&user.ask(&mut host, &format!("SEALKV {words} guess"))), ["-WRONGPASS"]);
        host.advance(1000);
    }
    assert!(user.ask(&mut host, "SEALKV FETCH").contains("no backup"));
    let request = crate::host::request(&[&b"SEALKV"[..], b"ROTATE", &owner.credential]);
    let mut client = Client::new(&mut host);
    assert_eq!(client.exchange(&mut host, &request), b"+OK\r\n");
    // Long work outlasts the time for a login.
    host.advance(61_000);
    assert_eq!(client.exchange(&mut host, &request), b"+OK\r\n");
}
