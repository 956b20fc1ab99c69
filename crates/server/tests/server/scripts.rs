//! Scripts and functions, where Valkey is no guide or a store's owner is involved.

use sealkv_server::Settings;
use sealkv_store_core::arena::HeapSource;
use sealkv_store_core::{Config, EvictionPolicy, MemoryLimit};

use crate::host::{Host, MIB, request, server_on, text, two_workers};
use crate::owned::{APP, Client, Owner, owned};

pub const LOAD: &str = r##"FUNCTION LOAD "#!lua name=lib\nredis.register_function('seven', function() return 7 end)""##;

fn eval(host: &mut Host, script: &str) -> String {
    text(&host.exchange(0, request(&["EVAL", script, "0"])))
}

#[test]
fn a_script_may_do_only_what_its_user_may() {
    let rules = "+@scripting +get +set +publish ~app:* %R~shared &news";
    let (mut host, _) = owned(&format!("[users.app]\npassword = 'p'\nrules = '{rules}'"));
    let mut client = Client::logged_in(&mut host, "app", "p");
    let no_key = "-ERR ACL failure in script: No permissions to access a key\r\n";
    for (command, reply) in [
        ("set app:a 1", "+OK\r\n"),
        ("get shared", "$-1\r\n"),
        ("set shared 1", no_key),
        ("get secret", no_key),
        ("publish news 1", ":0\r\n"),
        ("publish other 1", "-ERR ACL failure in script: No permissions to access a channel\r\n"),
        (
            "del app:a",
            "-ERR ACL failure in script: User app has no permissions to run the 'del' command\r\n",
        ),
        ("sealkv rotate", "-ERR This Valkey command is not allowed from script\r\n"),
    ] {
        let line = format!("EVAL 'return redis.pcall(unpack(ARGV))' 0 {command}");
        assert_eq!(client.ask(&mut host, &line), reply, "{command}");
    }
    let check = "EVAL 'return redis.acl_check_cmd(unpack(ARGV))' 0 get";
    assert_eq!(client.ask(&mut host, &format!("{check} shared;{check} secret")), ":1\r\n$-1\r\n");
    assert!(client.ask(&mut host, "EVAL 'return 1' 1 secret").starts_with("-NOPERM"));
    assert!(Client::new(&mut host).ask(&mut host, "EVAL 'return 1' 0").starts_with("-NOAUTH"));
}

#[test]
fn a_script_at_its_limit_ends_and_keeps_its_writes() {
    let mut host = Host::default();
    let script = "redis.call('set', 'k', 1) pcall(function() local s = 'a' while true do s = s .. s end end)";
    let stopped = "-ERR the script was stopped because it needed more than 64 MiB of memory\r\n";
    assert_eq!(eval(&mut host, script), stopped);
    assert_eq!(eval(&mut host, "return redis.call('get', 'k')"), "$1\r\n1\r\n");
}

#[test]
fn a_runaway_script_ends_after_400_million_steps() {
    let script = "local s = ('a'):rep(1e6) while true do redis.error_reply(s) end";
    let stopped = "-ERR the script was stopped because it took more than 400000000 steps\r\n";
    assert_eq!(eval(&mut Host::default(), script), stopped);
}

#[test]
fn scripts_stay_within_the_buffer_budget() {
    let mut host = Host::with_budget(8 * MIB);
    let loaded = host.ask(0, "SCRIPT LOAD 'return 1'");
    let padding = "-".repeat(20_000);
    for number in 0..300 {
        assert_eq!(eval(&mut host, &format!("return {number}{padding}")), format!(":{number}\r\n"));
    }
    assert_eq!(host.ask(0, &format!("EVALSHA {} 0", &loaded[5..45])), ":1\r\n");
    for greedy in [
        "local t = {} for i = 1, 1e9 do t[i] = {} end",
        "local s, t = ('a'):rep(1e5), {} for i = 1, 100 do t[i] = s end return t",
    ] {
        assert!(eval(&mut host, greedy).contains("buffer budget has no room"), "{greedy}");
    }
    let long = format!("return 2{}", "-".repeat(MIB));
    assert_eq!(eval(&mut host, &long), ":2\r\n");
    assert!(text(&host.exchange(0, request(&["SCRIPT", "LOAD", &long]))).contains("larger than"));
    let library = format!("#!lua name=a\nredis.register_function('f', function() end){padding}");
    let library = library + &padding.repeat(30);
    let refusal = text(&host.exchange(0, request(&["FUNCTION", "LOAD", &library])));
    assert!(refusal.starts_with("-ERR all libraries together may take 512 KiB"), "{refusal}");
    assert!(host.heap.peak < 10 * MIB as i64, "{}", host.heap.peak);
}

#[test]
fn all_workers_share_scripts_and_functions() {
    let [mut first, mut second] = two_workers();
    let loaded = first.ask(0, "SCRIPT LOAD 'return 1'");
    first.ask(0, LOAD);
    assert_eq!(
        second.ask(0, &format!("EVALSHA {} 0;FCALL seven 0", &loaded[5..45])),
        ":1\r\n:7\r\n"
    );
    second.ask(0, "FUNCTION DELETE lib");
    assert_eq!(first.ask(0, "FCALL seven 0"), "-ERR Function not found\r\n");
}

#[test]
fn another_worker_kills_a_script_that_has_not_written() {
    let [mut first, mut second] = two_workers();
    let not_busy = "-NOTBUSY No scripts in execution right now.\r\n";
    assert_eq!(second.ask(0, "SCRIPT KILL"), not_busy);
    std::thread::scope(|scope| {
        let script = scope.spawn(|| eval(&mut first, "while true do end"));
        while second.ask(0, "SCRIPT KILL") == not_busy && !script.is_finished() {}
        assert!(script.join().unwrap().starts_with("-ERR Script killed"));
    });
    assert_eq!(eval(&mut first, "for i = 1, 1e4 do end return 1"), ":1\r\n");
}

#[test]
fn functions_are_no_keys_and_are_never_evicted() {
    let limit = MemoryLimit { max_bytes: Some(MIB as u64), policy: EvictionPolicy::AllKeysLru };
    let config = Config { limit, ordered: true, ..Config::default() };
    let mut host = Host::new(server_on(&config, &mut HeapSource, Settings::default()).worker());
    host.ask(0, &format!("SELECT 15;WATCH functions;{LOAD}"));
    let unseen = host.ask(0, "MULTI;EXEC;DBSIZE;KEYS *;RANGE - +;RANDOMKEY");
    assert_eq!(unseen, "+OK\r\n*0\r\n:0\r\n*0\r\n*0\r\n$-1\r\n");
    eval(&mut host, "for i = 1, 5000 do redis.call('set', i, ('v'):rep(2000)) end");
    assert!(host.figure("evicted_keys") > 4000);
    let kept = host.ask(0, "FCALL seven 0;FLUSHDB;FCALL seven 0;FLUSHALL;FCALL seven 0");
    assert_eq!(kept, ":7\r\n+OK\r\n:7\r\n+OK\r\n:7\r\n");
}

#[test]
fn flushall_keeps_libraries_that_exceed_a_lowered_limit() {
    let mut host = Host::default();
    let library = "#!lua name=a\nredis.register_function('f', function() return 7 end)";
    host.exchange(0, request(&["FUNCTION", "LOAD", &(library.to_owned() + &"-".repeat(2 * MIB))]));
    assert_eq!(host.ask(0, "CONFIG SET maxmemory 1mb;FLUSHALL;FCALL f 0"), "+OK\r\n+OK\r\n:7\r\n");
    assert!(host.ask(0, "CONFIG GET maxmemory").ends_with("\r\n1048576\r\n"));
}

#[test]
fn a_library_that_is_replaced_gives_its_room_back() {
    let mut host = Host::with_budget(8 * MIB);
    let library = "#!lua name=a\nredis.register_function('f', function() end)";
    let load =
        request(&["FUNCTION", "LOAD", "REPLACE", &(library.to_owned() + &"-".repeat(300_000))]);
    for _ in 0..3 {
        assert_eq!(text(&host.exchange(0, &load)), "$1\r\na\r\n");
    }
}

#[test]
fn only_taking_scripting_away_keeps_a_writer_from_loading_code() {
    for (rules, reply) in [("+@write", "$3\r\nlib"), ("+@write -@scripting", "-NOPERM")] {
        let (mut host, _) = owned(&format!("[users.app]\npassword = 'p'\nrules = '{rules}'"));
        let answer = Client::logged_in(&mut host, "app", "p").ask(&mut host, LOAD);
        assert!(answer.starts_with(reply), "{answer}");
    }
}

#[test]
fn a_scripts_writes_trip_watches_and_serve_waiters() {
    let mut host = Host::default();
    let [waiter, watcher] = [host.connect(), host.connect()];
    host.ask(waiter, "BLPOP list 0");
    host.ask(watcher, "WATCH list");
    assert_eq!(
        eval(&mut host, "redis.call('rpush', 'list', 'a') return redis.call('llen', 'list')"),
        ":1\r\n"
    );
    assert_eq!(host.read(waiter), "*2\r\n$4\r\nlist\r\n$1\r\na\r\n");
    assert_eq!(host.ask(watcher, "MULTI;EXEC"), "+OK\r\n*-1\r\n");
}

#[test]
fn an_owner_inherits_no_code() {
    let mut host = Host::default();
    let loaded = host.ask(0, "SCRIPT LOAD 'return 1'");
    host.ask(0, LOAD);
    assert!(Owner::init(&mut host, APP).err().unwrap().contains("FUNCTION FLUSH"));
    host.ask(0, "FUNCTION FLUSH");
    Owner::init(&mut host, APP).unwrap();
    let mut client = Client::logged_in(&mut host, "app", "hunter2");
    assert_eq!(client.ask(&mut host, &format!("SCRIPT EXISTS {}", &loaded[5..45])), "*1\r\n:0\r\n");
}
