//! `CLIENT LIST` and `CLIENT KILL` reach the connections of every worker.

use crate::host::{Host, two_workers};

/// Asks the first worker, and lets the second do its part.
fn ask([here, there]: &mut [Host; 2], line: &str) -> String {
    let early = here.ask(0, line);
    there.settle();
    early + &here.read(0)
}

#[test]
fn the_list_describes_the_connections_that_fit() {
    let mut hosts = two_workers();
    hosts[1].ask(0, "CLIENT SETNAME far;WATCH k;SUBSCRIBE a b");
    let all = ask(&mut hosts, "CLIENT LIST;PING");
    assert!(all.matches("id=").count() == 2 && all.ends_with("\n\r\n+PONG\r\n"), "{all}");
    for filter in ["TYPE pubsub", "ID 9 2"] {
        let one = ask(&mut hosts, &format!("CLIENT LIST {filter}"));
        let fields = ["id=2 ", "name=far ", "flags=P ", " sub=2 ", "watch=1 ", "cmd=subscribe "];
        assert!(fields.iter().all(|field| one.contains(field)) && !one.contains("id=1"), "{one}");
    }
    assert_eq!(ask(&mut hosts, "CLIENT LIST TYPE replica"), "$0\r\n\r\n");
    assert!(ask(&mut hosts, "MULTI;CLIENT LIST;EXEC").contains("*1\r\n-ERR CLIENT LIST"));
}

#[test]
fn a_kill_closes_the_connections_that_fit() {
    let cases = [
        ("ID 2", ":1\r\n", [false, true]),
        ("ID 1", ":0\r\n", [false, false]),
        ("ID 1 SKIPME no", ":1\r\n", [true, false]),
        ("USER default TYPE normal LADDR 127.0.0.1:6379", ":1\r\n", [false, true]),
        ("TYPE pubsub", ":0\r\n", [false, false]),
        ("127.0.0.1:50000", "+OK\r\n", [true, true]),
        ("127.0.0.1:1", "-ERR No such client\r\n", [false, false]),
        ("USER nobody", "-ERR No such user 'nobody'\r\n", [false, false]),
    ];
    for (filter, reply, closed) in cases {
        let mut hosts = two_workers();
        assert_eq!(ask(&mut hosts, &format!("CLIENT KILL {filter}")), reply, "{filter}");
        assert_eq!(hosts.map(|host| host.sockets[0].closed), closed, "{filter}");
    }
}
