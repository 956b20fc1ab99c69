//! What happens at the limits on memory, clients and open files.

use std::process::{Command, Stdio};
use std::thread;
use std::time::Duration;

use sealkv_resp::Reply;

use crate::harness::{Client, Server, bulk, error_code, mode, ok, wait_until};

fn value(number: usize) -> String {
    Client::value(number).repeat(16)
}

fn set(number: usize) -> [String; 3] {
    ["SET".into(), Client::key(number), value(number)]
}

#[test]
fn a_full_store_answers_oom_and_keeps_its_data() {
    assert_fills_up_and_keeps_its_data(&Server::start(&["--maxmemory", "4mb"]));
}

#[test]
fn an_arena_file_that_cannot_grow_is_a_full_store() {
    let file = tempfile::NamedTempFile::new().unwrap();
    // 4 or 8 MiB, as shells differ in their unit.
    let server = start_with_ulimit("-f 8192", &["--arena-file", file.path().to_str().unwrap()]);
    assert_fills_up_and_keeps_its_data(&server);
}

#[test]
fn an_arena_file_at_the_size_limit_is_named_as_the_cause() {
    let site = crate::operations::Site::new();
    let server = site.serve("--dir data");
    server.client().fill(10_000);
    server.stop(rustix::process::Signal::TERM);
    let serve = format!("serve --port 0 --dir data --arena-file arena --mode {}", mode());
    let line =
        crate::harness::refusal(&mut site.shell(&format!("ulimit -f 16 && exec \"$0\" {serve}")));
    assert!(line.contains("arena cannot grow") && line.contains("ulimit -f"), "{line}");
}

fn assert_fills_up_and_keeps_its_data(server: &Server) {
    const ATTEMPTS: usize = 30_000;
    let mut client = server.client();
    let writes = client.call_each(0..ATTEMPTS, set);
    let kept = writes.iter().filter(|reply| **reply == ok()).count();
    assert!((5000..ATTEMPTS).contains(&kept), "{kept}");

    for (number, (write, read)) in writes.iter().zip(client.get_all(ATTEMPTS)).enumerate() {
        if *write == ok() {
            assert_eq!(read, bulk(value(number)));
        } else {
            assert_eq!((error_code(write), read), (Some("OOM"), Reply::Null));
        }
    }
    client.call_each(0..ATTEMPTS / 4, |number| ["DEL".into(), Client::key(number)]);
    assert_eq!(client.call(&set(ATTEMPTS)), ok());
}

#[test]
fn a_full_cache_evicts_and_takes_every_write() {
    let server = Server::start(&["--maxmemory", "4mb", "--maxmemory-policy", "allkeys-lru"]);
    let mut client = server.client();
    assert!(client.call_each(0..30_000, set).iter().all(|reply| *reply == ok()));
    assert_ne!(client.info("evicted_keys"), "0");
    assert_eq!(client.call(&["GET", &Client::key(29_999)]), bulk(value(29_999)));
}

#[test]
fn a_request_beyond_the_buffer_budget_is_refused_and_others_are_served() {
    let server = Server::start(&["--buffer-memory", "16mb"]);
    let reply = server.client().call(&["SET", "large", &"x".repeat(20 << 20)]);
    assert!(error_code(&reply).is_some(), "{reply:?}");
    assert_eq!(server.client().call(&["EXISTS", "large"]), Reply::Integer(0));
}

fn is_served(client: &mut Client) -> bool {
    let reply = client.call(&["ECHO", "served"]);
    let full = Reply::Error(b"ERR max number of clients reached".to_vec());
    assert!(reply == full || reply == bulk("served"), "{reply:?}");
    reply != full
}

#[test]
fn a_client_beyond_maxclients_is_told_so_until_another_leaves() {
    let server = Server::start(&["--maxclients", "2", "--threads", "2"]);
    let (mut first, mut second) = (server.client(), server.client());
    assert!(is_served(&mut first) && is_served(&mut second));
    assert!(!is_served(&mut server.client()));
    drop(first);
    wait_until(|| is_served(&mut server.client()));
}

fn start_with_ulimit(limit: &str, flags: &[&str]) -> Server {
    let script = format!("ulimit {limit} && exec \"$0\" serve --port 0 --threads 1 \"$@\"");
    let mut shell = Command::new("sh");
    shell.args(["-c", &script, env!("CARGO_BIN_EXE_sealkv"), "--mode", mode()]);
    shell.args(flags).stderr(Stdio::null());
    Server::spawn(&mut shell, None)
}

#[test]
fn a_low_soft_limit_on_open_files_is_raised() {
    let server = start_with_ulimit("-S -n 64", &[]);
    let mut clients: Vec<_> = (0..100).map(|_| server.client()).collect();
    assert!(clients.iter_mut().all(is_served));
}

#[test]
fn running_out_of_open_files_is_announced_and_survived() {
    let server = start_with_ulimit("-n 64", &[]);
    assert!(server.notice.contains("maxclients 28\n") && server.notice.contains("ulimit -n"));
    let mut clients: Vec<_> = (0..100).map(|_| server.client()).collect();
    if cfg!(target_os = "linux") {
        let (before, wait) = (server.cpu_time(), Duration::from_millis(600));
        thread::sleep(wait);
        assert!(server.cpu_time() - before < wait / 4, "it spins");
    }
    assert_eq!(clients.iter_mut().map(is_served).filter(|&served| served).count(), 28);
    drop(clients);
    wait_until(|| is_served(&mut server.client()));
}
