//! Other projects' clients, with their default settings.

use std::process::Command;

use sealkv_resp::Reply;

use crate::harness::{Server, python, sealkv, valkey};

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

#[test]
fn redis_py_passes_its_suite() {
    let Some(mut python) = python() else { return };
    let server = Server::start(&[]);
    python.args([
        "-B",
        "-m",
        "pytest",
        "-q",
        "-p",
        "no:cacheprovider",
        "tests/python/test_redis_py.py",
    ]);
    output(python.current_dir(env!("CARGO_MANIFEST_DIR")).env("SEALKV_PORT", server.port()));
}
