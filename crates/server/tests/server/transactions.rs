//! `MULTI`, `EXEC` and `WATCH`.

use sealkv_server::Settings;
use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Config, EvictionPolicy, MemoryLimit};

use crate::host::{Host, MIB, request, server, server_on, text, two_workers};
use crate::owned::{Client, owned};

const RAN: &str = "+OK\r\n+QUEUED\r\n*1\r\n+PONG\r\n";
const TRIPPED: &str = "+OK\r\n+QUEUED\r\n*-1\r\n";

fn limited(policy: EvictionPolicy) -> Host {
    let limit = MemoryLimit { max_bytes: Some(MIB as u64), policy };
    let config = Config { limit, ..Config::default() };
    Host::new(server_on(&config, &mut HeapSource, Settings::default()).worker())
}

#[test]
fn nothing_runs_before_exec() {
    for (end, value) in [("EXEC", ":2\r\n"), ("DISCARD", ":1\r\n"), ("RESET", ":1\r\n")] {
        let [mut here, mut there] = two_workers();
        assert_eq!(here.ask(0, "MULTI;INCR n"), "+OK\r\n+QUEUED\r\n");
        assert_eq!(there.ask(0, "EXISTS n"), ":0\r\n");
        here.ask(0, end);
        assert_eq!(here.ask(0, "INCR n"), value);
    }
}

#[test]
fn a_watch_is_tripped_by_any_change_on_another_worker() {
    let changes = [
        ("SET k v", TRIPPED),
        ("DEL k", TRIPPED),
        ("DEL k;SET k v", TRIPPED),
        ("EXPIRE k 100", TRIPPED),
        ("RENAME k other", TRIPPED),
        ("SET absent v;DEL absent", TRIPPED),
        ("FLUSHDB", TRIPPED),
        ("SELECT 1;FLUSHALL", TRIPPED),
        ("SELECT 1;SET k v;FLUSHDB", RAN),
        ("GET k;SETNX k w;DEL absent;SET other v", RAN),
    ];
    for (change, outcome) in changes {
        let [mut here, mut there] = two_workers();
        here.ask(0, "SET k v;WATCH k absent");
        there.ask(0, change);
        assert_eq!(here.ask(0, "MULTI;PING;EXEC"), outcome, "{change}");
        assert_eq!(here.ask(0, "MULTI;PING;EXEC"), RAN, "EXEC ends the watches");
    }
}

#[test]
fn expiry_trips_a_watch_only_if_the_key_was_alive() {
    for (before, after, outcome) in [(0, 20, TRIPPED), (20, 500, RAN)] {
        let mut host = Host::default();
        host.ask(0, "SET k v PX 10");
        host.advance(before);
        host.ask(0, "WATCH k");
        host.advance(after);
        assert_eq!(host.ask(0, "MULTI;PING;EXEC"), outcome);
    }
}

#[test]
fn eviction_trips_a_watch() {
    let mut host = limited(EvictionPolicy::VolatileTtl);
    host.ask(0, "SET k v EX 100;WATCH k");
    for number in 0..40 {
        host.exchange(0, request(&["SET", &number.to_string(), &"v".repeat(50_000)]));
    }
    assert_eq!(host.ask(0, "EXISTS k;MULTI;PING;EXEC"), format!(":0\r\n{TRIPPED}"));
}

#[test]
fn a_transaction_that_cannot_fit_the_memory_limit_runs_no_command() {
    let mut host = limited(EvictionPolicy::NoEviction);
    host.ask(0, "MULTI;SET small v");
    host.exchange(0, request(&["SET", "large", &"v".repeat(MIB)]));
    assert!(host.ask(0, "EXEC").starts_with("-EXECABORT Transaction discarded because of: OOM"));
    assert_eq!(host.ask(0, "DBSIZE"), ":0\r\n");
}

#[test]
fn a_queue_beyond_the_budget_spoils_its_transaction_and_is_given_back() {
    let mut host = Host::with_budget(8 * MIB);
    let (idle, set) =
        (host.figure("buffer_budget_used"), request(&["SET", "k", &"v".repeat(50_000)]));
    host.ask(0, "MULTI");
    let replies: String = (0..200).map(|_| text(&host.exchange(0, &set))).collect();
    assert_eq!(replies.matches("-ERR the server's buffer budget").count(), 1, "{replies}");
    assert!(host.ask(0, "EXEC;DBSIZE").ends_with("previous errors.\r\n:0\r\n"));
    host.advance(2000);
    assert!(host.figure("buffer_budget_used") < idle + 20_000 && host.heap.peak < 8 * MIB as i64);
}

#[test]
fn other_threads_see_all_of_a_transaction_or_none() {
    let server = server(Settings::default());
    std::thread::scope(|scope| {
        for _ in 0..3 {
            let mut host = Host::new(server.worker());
            scope.spawn(move || {
                for _ in 0..500 {
                    host.ask(0, "MULTI;INCR a;INCR b;INCR c;INCR d;EXEC");
                    let values = host.ask(0, "MGET a b c d");
                    let values: Vec<_> = values.lines().skip(2).step_by(2).collect();
                    assert_eq!(values, [values[0]; 4]);
                }
            });
        }
    });
    assert_eq!(Host::new(server.worker()).ask(0, "GET d"), "$4\r\n1500\r\n");
}

#[test]
fn the_acl_is_asked_when_a_command_is_queued_and_when_it_runs() {
    let policy = |keys| format!("[users.app]\npassword = 'p'\nrules = '{keys} +@all'");
    let (mut host, owner) = owned(&policy("~a ~b"));
    let mut client = Client::logged_in(&mut host, "app", "p");
    let refused = client.ask(&mut host, "MULTI;SET a 1;SET c 1;EXEC;EXISTS a");
    assert!(refused.contains("-NOPERM") && refused.ends_with("previous errors.\r\n:0\r\n"));
    client.ask(&mut host, "MULTI;SET a 1;SET b 1");
    owner.amend(&mut host, &policy("~a"));
    assert!(client.ask(&mut host, "EXEC").starts_with("*2\r\n+OK\r\n-NOPERM ACLs rules changed"));
}
