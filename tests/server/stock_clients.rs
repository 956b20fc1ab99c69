//! Other projects' clients, with their default settings.

use std::io::{Read, Seek};
use std::net::TcpStream;
use std::process::Command;

use sealkv_resp::Reply;

use crate::harness::{
    Client, Server, exporter, free_address, go_tests, node_tests, pytest, sealkv, valkey,
    wait_until,
};

/// What a command that must succeed printed, on both of its outputs.
pub fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

#[test]
fn valkey_cli_works_and_our_cli_prints_the_same() {
    let server = Server::start(&[]);
    server.client().fill(3);
    for command in [
        "SET text it's\"\t\x07é",
        "GET text",
        "GET absent",
        "STRLEN text",
        "MGET text absent text text text text text text text text",
        "KEYS absent",
        "SCAN 0 MATCH text COUNT 1000000",
        "CONFIG GET maxmemory",
        "COMMAND INFO get",
    ] {
        for flags in [&["--raw"][..], &["--no-raw"], &["-3", "--raw"], &["-3", "--no-raw"]] {
            let Some(theirs) = valkey("valkey-cli") else { return };
            let [theirs, ours] = [theirs, sealkv(&["cli"])].map(|mut cli| {
                output(cli.args(["-p", &server.port()]).args(flags).args(command.split(' ')))
            });
            assert_eq!(ours, theirs, "{flags:?} {command}");
        }
    }
}

#[test]
fn valkey_cli_scans_every_key() {
    let Some(mut cli) = valkey("valkey-cli") else { return };
    let server = Server::start(&[]);
    server.client().fill(2000);
    assert_eq!(output(cli.args(["-p", &server.port(), "--scan"])).lines().count(), 2000);
}

#[test]
fn valkey_benchmark_runs_without_a_warning() {
    let Some(mut benchmark) = valkey("valkey-benchmark") else { return };
    let server = Server::start(&["--threads", "2"]);
    let flags = "-n 8000 -r 100 -P 16 --csv -t ping,set,get,incr,mset";
    let report = output(benchmark.args(["-p", &server.port()]).args(flags.split(' ')));
    assert!(report.lines().all(|line| line.starts_with('"')), "{report}");
    assert_eq!(report.lines().count(), 7, "{report}");
    assert_eq!(server.client().call(&["DBSIZE"]), Reply::Integer(200));
}

/// Runs a suite against a store of its own, whose ports it finds in its environment.
fn passes(suite: Option<Command>) {
    let Some(mut suite) = suite else { return };
    let server = Server::start(&["--memcached-port", "0"]);
    let second = server.memcached_address().port().to_string();
    output(suite.env("SEALKV_PORT", server.port()).env("SEALKV_MEMCACHED_PORT", second));
}

#[test]
fn redis_py_limits_and_pymemcache_pass_their_suites() {
    passes(pytest(&["test_redis_py.py", "test_limits.py", "test_pymemcache.py"]));
}

#[test]
fn django_keeps_its_cache_and_sessions() {
    passes(pytest(&["test_django.py"]));
}

#[test]
fn celery_runs_jobs_through_broker_and_result_store() {
    passes(pytest(&["test_celery.py"]));
}

#[test]
fn node_redis_and_connect_redis_pass_their_suite() {
    passes(node_tests());
}

#[test]
fn go_redis_passes_its_suite() {
    passes(go_tests());
}

#[test]
fn the_prometheus_exporter_scrapes_with_no_error() {
    let Some(mut command) = exporter() else { return };
    let (server, address, mut log) =
        (Server::start(&[]), free_address(), tempfile::tempfile().unwrap());
    let mut client = server.client();
    client.call(&[
        "CONFIG",
        "SET",
        "slowlog-log-slower-than",
        "0",
        "latency-monitor-threshold",
        "1",
    ]);
    client.fill(3);
    client.call(&["EVAL", "for i = 1, 1000000 do end", "0"]);
    client.call(&["INCR", &Client::key(0)]);
    command
        .arg(format!("--redis.addr=redis://{}", server.address))
        .arg(format!("--web.listen-address={address}"));
    let _exporter = Server::launch(
        command
            .args(["--include-config-metrics", "--export-client-list"])
            .stderr(log.try_clone().unwrap()),
        address,
    );
    wait_until(|| TcpStream::connect(address).is_ok());
    let (mut http, mut page, mut said) = (Client::connect(address), String::new(), String::new());
    http.send(b"GET /metrics HTTP/1.0\r\n\r\n");
    http.stream.read_to_string(&mut page).unwrap();
    for line in [
        "redis_up 1",
        "redis_exporter_last_scrape_error{err=\"\"} 0",
        "redis_db_keys{db=\"db0\"} 3",
        "redis_commands_total{cmd=\"set\"} 3",
        "redis_errors_total{err=\"ERR\"} 1",
        "redis_slowlog_last_id ",
        "redis_latency_spike_duration_seconds{event_name=\"command\"}",
        "redis_memory_used_bytes ",
    ] {
        assert!(page.lines().any(|it| it.starts_with(line)), "{line} in {page}");
    }
    log.rewind().and_then(|()| log.read_to_string(&mut said)).unwrap();
    assert!(said.lines().all(|line| line.contains("level=info")), "{said}");
}
