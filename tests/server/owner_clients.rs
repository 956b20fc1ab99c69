//! Clients of an owned store: ours, and stock ones with the CA file.

use std::io::{Seek, Write};
use std::time::Duration;

use sealkv_client::{ErrorKind, Expectations, Reply};

use crate::harness::{openssl, pytest, valkey};
use crate::owner::{APP, Owner, PASSWORD};
use crate::stock_clients::output;

pub fn with_ca_file() -> Owner {
    let owner = Owner::of(APP);
    owner.run("attest --allow-simulation --ca-out ca.pem");
    owner
}

#[test]
fn the_typed_commands_work_in_both_protocols() {
    let owner = Owner::of(APP);
    for (database, resp3) in [(0, false), (1, true)] {
        let builder = owner.client().login("app", PASSWORD).database(database).resp3(resp3);
        let client = builder.connect_blocking().unwrap();
        let (hour, large) = (Duration::from_secs(3600), vec![0xff; 3 << 20]);
        assert!(client.set_nx("a", &large).unwrap() && !client.set_nx("a", "again").unwrap());
        client.set_ex("b", "brief", hour).unwrap();
        assert!(matches!(client.call(&["TTL", "b"]), Ok(Reply::Integer(3000..=3600))));
        let values = client.mget(&["a", "absent", "b"]).unwrap();
        assert!(values == [Some(large), None, Some("brief".into())]);
        assert_eq!(client.get_del("b").unwrap(), Some("brief".into()));
        assert!(client.expire("a", hour).unwrap() && !client.expire("b", hour).unwrap());
        assert_eq!(client.incr_by("count", -5).unwrap(), -5);
        assert!(client.del("count").unwrap() && !client.exists("count").unwrap());
    }
}

#[test]
fn a_policy_is_replaced_only_if_it_is_still_the_one_that_was_read() {
    let owner = Owner::new(&[], "");
    let expected = Expectations::new().allow_simulation().before_init();
    let deed = owner.client().attest(expected).connect_blocking().unwrap().init(APP).unwrap();
    let client = owner.client().connect_blocking().unwrap();
    let newer = format!("# newer\n{APP}");
    client.set_policy(&deed.credential, &newer, Some(APP)).unwrap();
    let stale = client.set_policy(&deed.credential, APP, Some(APP));
    assert_eq!(stale.unwrap_err().kind(), ErrorKind::Server);
    assert_eq!(client.policy(&deed.credential).unwrap(), newer);
}

#[test]
fn our_cli_logs_in_by_flag_or_variable_and_never_in_the_clear_unasked() {
    let owner = Owner::of(APP);
    let cli = "cli --allow-simulation --user app";
    assert_eq!(owner.run(&format!("{cli} --password {PASSWORD} ACL WHOAMI")), "app\n");
    let mut command = owner.command(&format!("{cli} -3 -n 4 SET key value"));
    assert_eq!(output(command.env("SEALKV_PASSWORD", PASSWORD)), "OK\n");
    owner.is_refused(&format!("{cli} -a wrong PING"), "the login failed: WRONGPASS");

    let plain = format!("--user app -a {PASSWORD} PING");
    owner.is_refused(&format!("cli {plain}"), "--plaintext");
    owner.is_refused(&format!("cli --plaintext {plain}"), "only TLS");
    owner.is_refused(&format!("cli --plaintext --allow-simulation {plain}"), "cannot be used with");
    let open = Owner::of(format!("plaintext = true\n{APP}"));
    assert_eq!(open.run(&format!("cli --plaintext {plain}")), "PONG\n");
}

#[test]
fn a_client_certificate_logs_in() {
    let owner = Owner::new(&[], "");
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=client";
    for name in ["known", "other"] {
        let words = format!("{request} -keyout {name}.key -out {name}.pem");
        let Some(mut openssl) = openssl(&words) else { return };
        output(openssl.current_dir(owner.path("")));
    }
    let mut describe = openssl("x509 -noout -fingerprint -sha256 -in").unwrap();
    let line = output(describe.arg(owner.path("known.pem")));
    let fingerprint = line.trim().rsplit('=').next().unwrap();
    let policy = format!("[users.monitor]\ncertificate = '{fingerprint}'\nrules = '+@all'");
    std::fs::write(owner.path("policy.toml"), policy).unwrap();
    owner.init();

    let cli = "cli --allow-simulation --cert";
    assert_eq!(owner.run(&format!("{cli} known.pem --key known.key ACL WHOAMI")), "monitor\n");
    owner.is_refused(&format!("{cli} known.pem --key other.key PING"), "with its key");
    let [certificate, key] = ["other.pem", "other.key"].map(|name| std::fs::read(owner.path(name)));
    let other = owner.client().certificate(certificate.unwrap(), key.unwrap()).connect_blocking();
    let whoami = other.unwrap().call(&["ACL", "WHOAMI"]).map_err(|error| error.kind());
    assert_eq!(whoami, Err(ErrorKind::Auth));
}

#[test]
fn valkey_cli_connects_with_the_ca_file() {
    let Some(mut cli) = valkey("valkey-cli") else { return };
    let owner = with_ca_file();
    cli.args(["-p", &owner.server.port(), "--tls", "--cacert"]).arg(owner.path("ca.pem"));
    cli.args(["--user", "app", "--pass", PASSWORD, "--no-auth-warning", "ACL", "WHOAMI"]);
    assert_eq!(output(&mut cli), "app\n");
}

#[test]
fn redis_py_connects_with_the_ca_file() {
    let Some(mut python) = pytest(&["test_tls.py"]) else { return };
    let owner = with_ca_file();
    python.env("SEALKV_PORT", owner.server.port());
    output(python.env("SEALKV_CA", owner.path("ca.pem")).env("SEALKV_APP_PASSWORD", PASSWORD));
}

#[test]
fn openssl_connects_with_the_ca_file_by_the_policys_names_alone() {
    let owner = with_ca_file();
    for (name, connects) in [
        ("-verify_hostname localhost", true),
        ("-verify_ip 127.0.0.1", true),
        ("-verify_hostname kv", false),
    ] {
        let address = owner.server.address;
        let words =
            format!("s_client -connect {address} -quiet -x509_strict -verify_return_error {name}");
        let Some(mut openssl) = openssl(&words) else { return };
        let mut input = tempfile::tempfile().unwrap();
        write!(input, "AUTH app {PASSWORD}\r\nPING\r\nQUIT\r\n")
            .and_then(|()| input.rewind())
            .unwrap();
        let outcome =
            openssl.arg("-CAfile").arg(owner.path("ca.pem")).stdin(input).output().unwrap();
        let replies: &[u8] = if connects { b"+OK\r\n+PONG\r\n+OK\r\n" } else { b"" };
        assert_eq!(
            (outcome.status.success(), &outcome.stdout[..]),
            (connects, replies),
            "{outcome:?}"
        );
    }
}
