//! Starting, refusing to start, and stopping.

use std::fs;
use std::net::{Ipv4Addr, TcpListener};
use std::process::Command;

use rustix::process::Signal;

use crate::harness::{Server, bulk, mode, ok, refusal, sealkv};

/// Each refusal is tried on a port that the test holds, so a missed one cannot open a port.
fn refuse(flags: &[&str]) -> String {
    let taken = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    let port = taken.local_addr().unwrap().port().to_string();
    refusal(sealkv(&["serve", "--port", &port]).args(flags))
}

#[test]
fn a_start_says_what_its_mode_protects_and_where_it_listens() {
    let server = Server::start(&[]);
    let name = format!("in {} mode", mode());
    for phrase in [&name, "Protects against", "Does not protect against", "loopback only"] {
        assert!(server.notice.contains(phrase), "{}", server.notice);
    }
    assert_eq!(server.address.ip(), Ipv4Addr::LOCALHOST);
    let mut client = server.client();
    assert_eq!(client.info("enclave_mode"), mode());
    assert_eq!(client.info("tcp_port"), server.port());
}

#[test]
fn flags_reach_the_store() {
    let flags = "--index HASH --bind localhost --threads 3 --maxclients 77 \
                 --maxmemory 1.5GB --maxmemory-policy Allkeys-LFU --trusted-memory 1mb";
    let server = Server::start(&flags.split(' ').collect::<Vec<_>>());
    let mut client = server.client();
    assert_eq!(client.config("maxmemory"), bulk("1610612736"));
    assert_eq!(client.config("maxmemory-policy"), bulk("allkeys-lfu"));
    assert_eq!(client.config("maxclients"), bulk("77"));
    client.fill(1000);
    assert!(client.info("trusted_memory_used").parse::<u64>().unwrap() <= 1 << 20);
    assert!(server.notice.contains("threads 3,"));
}

#[test]
fn a_taken_port_is_refused_before_the_arena_file_is_touched() {
    let folder = tempfile::tempdir().unwrap();
    let arena = folder.path().join("arena");
    let line = refuse(&["--arena-file", arena.to_str().unwrap()]);
    assert!(line.contains("already in use") && line.contains("--port"), "{line}");
    assert!(!fs::exists(arena).unwrap());
}

#[test]
fn a_store_that_awaits_its_owner_may_bind_any_address_and_says_what_it_serves() {
    // It gets as far as the port, which the test holds.
    assert!(refuse(&["--await-init", "--bind", "0.0.0.0"]).contains("already in use"));
    assert!(refuse(&["--await-init=false", "--bind", "0.0.0.0"]).contains("loopback only"));
    assert!(Server::start(&["--await-init"]).notice.contains("Awaiting an owner"));
}

#[test]
fn a_bad_flag_gets_one_line_that_names_the_cause() {
    for (flags, cause) in [
        (&["--prot", "1"][..], "did you mean '--port'"),
        (&["--threads"], "a value is required for '--threads"),
        (&["--port", "70000"], "from 0 to 65535"),
        (&["--port", "-1"], "from 0 to 65535"),
        (&["--threads", "0"], "from 1 to 256"),
        (&["--maxclients", "many"], "whole number"),
        (&["--maxmemory", "lots\n\nmore"], "expected a size"),
        (&["--maxmemory", "100"], "1mb (1048576 bytes), or 0 for no limit"),
        (&["--trusted-memory", "1m"], "1000000 bytes, and the least is 1mb"),
        (&["--maxmemory-policy", "lru"], "allkeys-lru"),
        (&["--mode", "fast"], "invalid value 'fast'"),
        (&["--bind", "127.0.0.1:7000"], "without a port"),
        (&["--bind", "0.0.0.0"], "no passwords"),
        (&["--mode", "Native", "--enclave", "image.sgxs"], "remove --enclave"),
    ] {
        let line = refuse(flags);
        assert!(line.contains(cause), "{flags:?}: {line}");
    }
    let line = refusal(&mut sealkv(&["serve", "--port", "0", "--buffer-memory", "1kb"]));
    assert!(line.contains("--buffer-memory") && line.contains("at least"), "{line}");
    assert!(refusal(&mut sealkv(&["serv"])).contains("did you mean 'serve'"));
}

#[test]
fn a_flag_that_could_have_no_effect_is_refused_and_never_ignored() {
    for (flags, cause) in [
        ("--fsync always", "--fsync needs --dir"),
        ("--witness file:witness", "--witness needs --dir"),
        ("--key-file key", "--key-file needs --dir"),
        ("--restore-from backup", "--restore-from needs --dir"),
        ("--verify-only", "--verify-only needs --dir"),
        ("--dir data --witness-ca ca.pem", "go together"),
        ("--dir data --witness etcd:https://127.0.0.1:1", "go together"),
        ("--dir data --verify-only --restore-from backup", "cannot go with"),
        ("--dir data --fsync sometimes", "expected always, everysec or no"),
        ("--dir data --witness data.witness", "expected file:PATH or etcd:"),
    ] {
        let line = refuse(&flags.split(' ').collect::<Vec<_>>());
        assert!(line.contains(cause), "{line}");
    }
}

/// `action` is `default` or `ignore`, whatever the tests themselves have inherited.
fn start_with_hangup(action: &str) -> Server {
    let mut env = Command::new("env");
    env.arg(format!("--{action}-signal=HUP")).arg(env!("CARGO_BIN_EXE_sealkv"));
    Server::spawn(env.args(["serve", "--port", "0", "--threads", "2", "--mode", mode()]), None)
}

#[test]
fn a_hangup_stays_ignored_as_under_nohup() {
    let server = start_with_hangup("ignore");
    let status = fs::read_to_string(format!("/proc/{}/status", server.id())).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:")).unwrap();
    assert_eq!(u64::from_str_radix(mask.trim(), 16).unwrap() >> (Signal::HUP.as_raw() - 1) & 1, 1);
}

#[test]
fn a_signal_is_a_clean_stop_that_frees_the_port_and_prints_no_data() {
    for signal in [Signal::TERM, Signal::INT, Signal::HUP] {
        let server = start_with_hangup("default");
        let (mut idle, mut halfway) = (server.client(), server.client());
        assert_eq!(halfway.call(&["SET", "secret-key", "secret-value"]), ok());
        halfway.send(b"*2\r\n$3\r\nGET\r\n$10\r\nsecret");
        assert_eq!(idle.call(&["GET", "secret-key"]), bulk("secret-value"));

        let port = server.port();
        let (status, output) = server.stop(signal);
        assert_eq!((status.code(), output.as_str()), (Some(0), "Stopped\n"));
        assert_eq!((idle.receive(), halfway.receive()), (None, None));
        assert_eq!(Server::start(&["--port", &port]).port(), port);
    }
}

#[test]
fn a_client_that_never_reads_cannot_hold_up_a_stop() {
    let server = Server::start(&[]);
    let mut client = server.client();
    assert_eq!(client.call(&["SET", "large", &"x".repeat(1 << 20)]), ok());
    client.send("GET large\r\n".repeat(100).as_bytes());
    client.stream.peek(&mut [0]).unwrap();
    assert_eq!(server.stop(Signal::TERM).0.code(), Some(0));
}

#[test]
fn help_version_and_completions_are_printed() {
    for (arguments, expected) in [
        (&["--help"][..], "sealkv cli SET greeting hello"),
        (&["serve", "--help"], "--maxmemory-policy <POLICY>"),
        (&["cli", "--help"], "-h, --host"),
        (&["--version"], concat!("sealkv ", env!("CARGO_PKG_VERSION"))),
        (&["completions", "bash"], "--trusted-memory"),
    ] {
        let output = sealkv(arguments).output().unwrap();
        assert!(output.status.success());
        assert!(String::from_utf8(output.stdout).unwrap().contains(expected), "{arguments:?}");
    }
}
