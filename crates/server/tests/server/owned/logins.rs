//! Passwords, certificates and the throttle.

use sealkv_attest::{Authority, Native, Ownership, sha256};

use super::{APP, Client, owned, with_chain};

const NO_AUTH: &str = "-NOAUTH Authentication required.\r\n";
const WRONG: &str = "-WRONGPASS invalid username-password pair or user is disabled.\r\n";

#[test]
fn nothing_runs_before_a_login_or_after_a_reset() {
    let (mut host, _) = owned(APP);
    let mut client = Client::new(&mut host);
    let script = "INCR n;AUTH app wrong;AUTH hunter2;AUTH app hunter2;INCR n;AUTH nobody x;ACL WHOAMI;RESET;INCR n";
    let expected =
        [NO_AUTH, WRONG, WRONG, "+OK\r\n:1\r\n", WRONG, "$3\r\napp\r\n+RESET\r\n", NO_AUTH];
    assert_eq!(client.ask(&mut host, script), expected.concat());
    assert!(client.ask(&mut host, "HELLO 3").starts_with("-NOAUTH HELLO must be called"));
    assert!(client.ask(&mut host, "HELLO 3 AUTH app hunter2;GET n").ends_with("*0\r\n$1\r\n1\r\n"));
}

#[test]
fn a_request_that_is_denied_never_touches_the_arena() {
    let (mut host, _) =
        owned(&format!("{APP}[users.default]\npassword = 'p'\nrules = '~mine:* +@all'"));
    let mut app = Client::logged_in(&mut host, "app", "hunter2");
    app.ask(&mut host, "MSET a 1 b 2 c 3 d 4");
    let mut lookups = |host: &mut _| {
        app.ask(host, "INFO sealkv")
            .lines()
            .find(|line| line.contains("cache_hits"))
            .unwrap()
            .to_owned()
    };
    let before = lookups(&mut host);
    let denied = Client::new(&mut host).ask(&mut host, "GET a;MGET a b;AUTH p;GET a;MGET mine:1 b");
    assert_eq!(
        denied,
        [NO_AUTH, NO_AUTH, "+OK\r\n", &"-NOPERM No permissions to access a key\r\n".repeat(2)]
            .concat()
    );
    assert_eq!(lookups(&mut host), before);
}

#[test]
fn a_certificate_logs_its_user_in_until_it_is_revoked() {
    let authority = Authority::new(&Native).unwrap();
    let [known, unknown] = [0, 1]
        .map(|_| authority.issue(&Native, &[], Ownership::Development, [0; 32], None).unwrap());
    let hex = sha256(&known.certificate).map(|byte| format!("{byte:02X}")).join(":");
    let (mut host, owner) = owned(&format!(
        "{APP}[users.robot]\ncertificate = 'sha256 Fingerprint={hex}'\nrules = '+@all'"
    ));

    let mut robot = Client::with(&mut host, with_chain(&known, 0), "localhost");
    assert_eq!(robot.ask(&mut host, "RESET;ACL WHOAMI"), "+RESET\r\n$5\r\nrobot\r\n");
    let mut other = Client::with(&mut host, with_chain(&unknown, 0), "localhost");
    assert_eq!(other.ask(&mut host, &format!("PING;AUTH robot {hex}")), [NO_AUTH, WRONG].concat());
    // The certificate is public, but it is not the password either.
    assert!(matches!(
        other.call(&mut host, &[b"AUTH", b"robot", &known.certificate]),
        sealkv_resp::Reply::Error(_)
    ));
    Client::logged_in(&mut host, "app", "hunter2");

    owner.amend(&mut host, APP);
    assert!(robot.is_closed(&host));
}

#[test]
fn guesses_are_slowed_however_many_connections_make_them() {
    let (mut host, _) = owned(APP);
    let mut clients: Vec<_> = (0..40).map(|_| Client::new(&mut host)).collect();
    // The sixteenth guess is right, and it is told no sooner than a wrong one would be.
    let guess = |at| if at == 15 { "AUTH app hunter2;PING" } else { "AUTH app wrong" };
    let at_once: Vec<_> = clients
        .iter_mut()
        .enumerate()
        .map(|(at, client)| client.ask(&mut host, guess(at)))
        .collect();
    assert!(
        at_once[..5].iter().all(|reply| reply == WRONG)
            && at_once[5..26].iter().all(String::is_empty)
    );
    assert!(at_once[26..].iter().all(|reply| reply.contains("too many failed logins")));
    host.advance(2700);
    assert_eq!(clients[15].exchange(&mut host, b""), b"");
    host.advance(200);
    assert_eq!(clients[15].exchange(&mut host, b""), b"+OK\r\n+PONG\r\n");
    host.advance(5000);
    Client::logged_in(&mut host, "app", "hunter2");
}

#[test]
fn a_stranger_may_neither_linger_nor_send_much() {
    let (mut host, _) = owned(APP);
    let (silent, mut anonymous, mut hoarder) =
        (host.connect(), Client::new(&mut host), Client::new(&mut host));
    assert!(
        hoarder
            .ask(&mut host, "*2;$4;ECHO;$9000000")
            .contains("unauthenticated request is too long")
    );
    let mut user = Client::new(&mut host);
    let large = crate::host::request(&[&b"SET"[..], b"k", &[0; 1 << 20]]);
    assert_eq!(
        user.exchange(&mut host, &[b"AUTH app hunter2\r\n", &large[..]].concat()),
        b"+OK\r\n+OK\r\n"
    );

    host.advance(59_000);
    assert_eq!(anonymous.ask(&mut host, "RESET"), "+RESET\r\n");
    host.advance(1100);
    assert_eq!(
        [host.sockets[silent].closed, anonymous.is_closed(&host), user.is_closed(&host)],
        [true, true, false]
    );
}

#[test]
fn failed_logins_from_its_address_do_not_delay_the_owner() {
    let (mut host, owner) = owned(APP);
    let mut replies = (0..40).map(|_| Client::new(&mut host).ask(&mut host, "AUTH app wrong"));
    assert!(replies.any(|reply| reply.contains("too many failed logins")));
    owner.amend(&mut host, APP);
}

#[test]
fn a_long_chain_of_certificates_is_refused() {
    let leaf = Authority::new(&Native)
        .unwrap()
        .issue(&Native, &[], Ownership::Development, [0; 32], None)
        .unwrap();
    let (mut host, _) =
        owned(&format!("[users.robot]\ncertificate = '{}'\nrules = ''", "0".repeat(64)));
    for (fillers, is_refused) in [(8, false), (4000, true)] {
        let client = Client::with(&mut host, with_chain(&leaf, fillers), "localhost");
        assert_eq!(client.is_closed(&host), is_refused);
    }
}
