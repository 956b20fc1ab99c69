//! Getting an owner, and changing the policy.

use sealkv_attest::Credential;
use sealkv_resp::Reply;
use sealkv_server::Settings;
use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Config, EvictionPolicy, MemoryLimit};

use super::{APP, Client, Owner, contains, error_text, owned};
use crate::host::{Host, server, server_on};

const OTHER: &str = "[users.other]\npassword = 'x'\nrules = '~* +@all'\n";

impl Owner {
    fn hash(&self, policy: &str) -> [u8; 32] {
        Credential(<[u8; 32]>::try_from(&self.credential[..]).unwrap().into()).policy_hash(policy)
    }
}

#[test]
fn init_works_once_with_a_new_ca_and_ends_every_connection() {
    let mut host = Host::default();
    let before = Client::new(&mut host);
    let owner = Owner::init(&mut host, APP).unwrap();
    assert!(host.sockets.iter().all(|socket| socket.closed));

    let chain = Client::new(&mut host).chain();
    assert!(chain[1] == owner.ca && chain[1] != before.chain()[1]);
    assert!(contains(&chain[0], &owner.hash(APP)));
    assert!(Owner::init(&mut host, OTHER).err().unwrap().contains("has an owner already"));
}

#[test]
fn a_refused_init_leaves_the_store_as_it_was() {
    let mut host = Host::default();
    assert!(host.ask(0, "SEALKV INIT x").contains("only over TLS"));
    assert!(Owner::init(&mut host, "").err().unwrap().contains("names no user"));
    assert!(
        Owner::init(&mut host, "user = 1").err().unwrap().contains("line 1: 'user' is no setting")
    );
    host.ask(0, "SELECT 3;SET planted 1");
    assert!(Owner::init(&mut host, APP).err().unwrap().contains("only an empty store"));
    assert_eq!(host.ask(0, "GET planted"), "$1\r\n1\r\n");
}

#[test]
fn a_store_that_awaits_its_owner_serves_nothing() {
    let mut host = Host::new(server(Settings { await_init: true, ..Settings::default() }).worker());
    assert!(
        host.ask(0, "PING").starts_with("-ERR this store takes only TLS") && host.sockets[0].closed
    );
    let mut client = Client::new(&mut host);
    assert!(client.ask(&mut host, "AUTH default x").contains("no owner yet"));
    assert_eq!(
        client.ask(&mut host, "SET k v;INFO"),
        "-NOAUTH Authentication required.\r\n".repeat(2)
    );
    Owner::init(&mut host, APP).unwrap();
    assert_eq!(Client::logged_in(&mut host, "app", "hunter2").ask(&mut host, "DBSIZE"), ":0\r\n");
}

#[test]
fn requests_around_an_init_never_reach_the_owned_store() {
    let server = server(Settings::default());
    let [mut first, mut second] = [0, 1].map(|_| Host::new(server.worker()));
    let mut client = Client::new(&mut first);
    let init = crate::host::request(&["SEALKV", "INIT", APP]);
    // One waits behind the init, and one on another worker that has not run since.
    second.deliver(sealkv_actors::ToTrusted::Received {
        connection: sealkv_actors::ConnectionId(0),
        bytes: b"SET a 1\r\n",
    });
    let answers = client.exchange(&mut first, &[b"PING\r\n", &init[..], b"SET b 1\r\n"].concat());
    assert_eq!(crate::host::replies(&answers).len(), 2);
    assert_eq!(second.read(0), "");
    assert_eq!(
        Client::logged_in(&mut second, "app", "hunter2").ask(&mut second, "DBSIZE"),
        ":0\r\n"
    );
}

#[test]
fn the_policy_replaces_the_hosts_eviction_and_may_lower_its_limits() {
    let limit = MemoryLimit { max_bytes: Some(8 << 20), policy: EvictionPolicy::AllKeysRandom };
    let mut host = Host::new(
        server_on(&Config { limit, ..Config::default() }, &mut HeapSource, Settings::default())
            .worker(),
    );
    let owner = Owner::init(&mut host, APP).unwrap();
    let mut client = Client::logged_in(&mut host, "app", "hunter2");
    let mut settings = |host: &mut Host| {
        let reply = client.ask(host, "CONFIG GET max*");
        reply.lines().skip(4).step_by(4).collect::<Vec<_>>().join(" ")
    };
    assert_eq!(settings(&mut host), "10000 8388608 noeviction");
    owner.amend(
        &mut host,
        &format!("maxmemory = '1GB'\nmaxmemory-policy = 'volatile-ttl'\nmaxclients = 2\n{APP}"),
    );
    assert_eq!(settings(&mut host), "2 1073741824 volatile-ttl");
    let third = host.connect();
    assert_eq!(host.read(third), "-ERR max number of clients reached\r\n");
}

#[test]
fn a_change_ends_the_connections_that_it_no_longer_allows_on_every_worker() {
    let user = |name: &str, password: &str, rules: &str| {
        format!("[users.{name}]\npassword = '{password}'\nrules = '{rules}'\n")
    };
    let names = ["kept", "narrowed", "removed", "disabled", "rekeyed"];
    let server = server(Settings::default());
    let [mut first, mut second] = [0, 1].map(|_| Host::new(server.worker()));
    let owner =
        Owner::init(&mut first, &names.map(|name| user(name, "p", "~* +@all")).concat()).unwrap();
    let mut clients = names.map(|name| Client::logged_in(&mut second, name, "p"));

    let next = [
        user("kept", "p", "~* +@all"),
        user("narrowed", "p", "~* +get"),
        user("disabled", "p", "off ~* +@all"),
        user("rekeyed", "q", "~* +@all"),
    ];
    owner.amend(&mut first, &next.concat());
    second.advance(1);
    assert_eq!(
        clients.each_ref().map(|client| client.is_closed(&second)),
        [false, false, true, true, true]
    );
    assert_eq!(clients[0].ask(&mut second, "INCR n"), ":1\r\n");
    assert!(clients[1].ask(&mut second, "INCR n").starts_with("-NOPERM"));
    let chain = Client::new(&mut second).chain();
    assert!(chain[1] == owner.ca && contains(&chain[0], &owner.hash(&next.concat())));
}

#[test]
fn plaintext_is_the_owners_choice() {
    let (mut host, owner) = owned(APP);
    let refused = host.connect();
    assert!(host.ask(refused, "AUTH app hunter2").starts_with("-ERR this store takes only TLS"));
    owner.amend(&mut host, &format!("plaintext = true\n{APP}"));
    let plain = host.connect();
    assert_eq!(
        host.ask(plain, "PING;AUTH app hunter2;PING"),
        "-NOAUTH Authentication required.\r\n+OK\r\n+PONG\r\n"
    );
    assert!(host.ask(plain, "SEALKV POLICY x").contains("only over TLS"));
    owner.amend(&mut host, APP);
    assert!(host.sockets[plain].closed);
}

#[test]
fn only_the_credential_reads_or_replaces_the_policy() {
    let (mut host, owner) = owned(APP);
    for credential in [vec![], vec![0; 32], owner.credential[..31].to_vec()] {
        let stranger = Owner { ca: Vec::new(), credential };
        assert!(error_text(stranger.send(&mut host, &[OTHER.as_bytes()])).starts_with("WRONGPASS"));
    }
    assert!(
        error_text(owner.send(&mut host, &[OTHER.as_bytes(), &owner.hash(OTHER)]))
            .contains("has changed")
    );
    assert!(error_text(owner.send(&mut host, &[b"\xff"])).contains("not UTF-8"));
    assert_eq!(owner.send(&mut host, &[]), Reply::Bulk(APP.into()));
    assert_eq!(
        owner.send(&mut host, &[OTHER.as_bytes(), &owner.hash(APP)]),
        Reply::Simple(b"OK".into())
    );
    assert_eq!(owner.send(&mut host, &[]), Reply::Bulk(OTHER.into()));
}
