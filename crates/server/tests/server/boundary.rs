//! A host that breaks the boundary's rules.

use sealkv_actors::{Actor, ConnectionId, MAX_PAYLOAD, Progress, ToTrusted};
use sealkv_server::Settings;

use crate::host::{Heap, Host, MIB, opened, server};

#[test]
fn a_repeated_opened_does_not_inherit_the_session() {
    let mut host = Host::default();
    host.ask(0, "SELECT 3");
    host.deliver(opened(0));
    assert_eq!(host.ask(0, "PING"), "");
    assert!(host.sockets[0].closed);
}

#[test]
fn a_false_written_ends_the_connection() {
    let mut host = Host::default();
    host.deliver(ToTrusted::Written { connection: ConnectionId(0), bytes: 1 });
    host.settle();
    assert!(host.sockets[0].closed);
}

#[test]
fn messages_about_unknown_connections_are_ignored() {
    let mut host = Host::default();
    for connection in [1, 9999, u32::MAX].map(ConnectionId) {
        host.deliver(ToTrusted::Received { connection, bytes: b"SET k v\r\n" });
        host.deliver(ToTrusted::Written { connection, bytes: usize::MAX });
        host.deliver(ToTrusted::InputEnded(connection));
        host.deliver(ToTrusted::Broken(connection));
    }
    assert_eq!(host.ask(0, "EXISTS k"), ":0\r\n");
}

#[test]
fn endless_openings_take_bounded_memory() {
    let settings =
        Settings { max_connections: usize::MAX, buffer_budget: 4 * MIB, ..Settings::default() };
    let (mut worker, mut heap) = (server(settings).worker(), Heap::default());
    let ToTrusted::Opened { peer, local, .. } = opened(0) else { unreachable!() };
    for connection in (0..200_000).chain([u32::MAX]).map(ConnectionId) {
        heap.measure(|| worker.deliver(ToTrusted::Opened { connection, peer, local }));
    }
    assert!(heap.peak <= 4 * MIB as i64, "{}", heap.peak);
}

#[test]
fn random_messages_cause_no_panic_hang_or_leak() {
    let flood = vec![b'x'; MAX_PAYLOAD + 1];
    let payloads: [&[u8]; 12] = [
        b"GET k\r\n",
        b"SETRANGE k 300000 x\r\nEXPIRE k 1\r\nTTL k\r\n",
        b"SELECT 1\r\nTIME\r\nINFO\r\nCLIENT INFO\r\n",
        b"WAIT 1 9000000000000000000\r\n",
        b"CLIENT REPLY SKIP\r\n",
        b"QUIT\r\n",
        b"*2\r\n$4\r\nECHO\r\n$9999999\r\n",
        b"*2000\r\n",
        &b"$1\r\na\r\n".repeat(1000),
        b"",
        &flood[1..],
        &flood,
    ];
    for seed in 0..40 {
        let mut rng = fastrand::Rng::with_seed(seed);
        let server =
            server(Settings { max_connections: 6, buffer_budget: 4 * MIB, ..Settings::default() });
        let mut observer = Host::new(server.worker());
        observer.figure("buffer_budget_used");
        let baseline = observer.figure("buffer_budget_used");
        let mut worker = server.worker();
        for step in 0..5000 {
            let connection =
                ConnectionId(if rng.u8(..50) == 0 { rng.u32(..) } else { rng.u32(..8) });
            let [first, second] = [(); 2].map(|()| rng.u64(..) >> rng.u32(..64));
            worker.deliver(match rng.u8(..40) {
                0..3 => opened(connection.0),
                3 => ToTrusted::InputEnded(connection),
                4 => ToTrusted::Broken(connection),
                5..8 => ToTrusted::Written { connection, bytes: rng.usize(..40) },
                8 => ToTrusted::Written { connection, bytes: first as usize },
                9 if step > 2500 => ToTrusted::Tick { unix_micros: first, elapsed_micros: second },
                10 if step > 4900 => ToTrusted::Stop,
                _ => ToTrusted::Received { connection, bytes: rng.choice(payloads).unwrap() },
            });
            if rng.u8(..4) == 0 {
                assert!(
                    (0..1000).any(|_| worker.run(&mut |_| ()) == Progress::Idle),
                    "seed {seed}"
                );
            }
        }
        drop(worker);
        assert_eq!(observer.figure("buffer_budget_used"), baseline, "seed {seed}");
        assert_eq!(observer.figure("connected_clients"), 1, "seed {seed}");
        assert!(observer.figure("buffer_budget_peak") <= 4 * MIB, "seed {seed}");
    }
}
