//! Lua in a real process. In an enclave this is what shows that its C code links, unwinds and keeps
//! to the stack.

use rustix::process::Signal;
use sealkv_resp::Reply;

use crate::harness::{Home, bulk};

#[test]
fn scripts_compute_fail_and_meet_their_limits() {
    let home = Home::default();
    let server = home.start("");
    let mut client = server.client();
    let stopped = |cause| format!("ERR the script was stopped because {cause}");
    let cases = [
        ("redis.call('set', 'k', 1) return redis.call('incrbyfloat', 'k', 0.5)", "1.5".into()),
        ("return ('%.3f %g %s'):format(math.sinh(1), 2 ^ 0.5, 7 % -3)", "1.175 1.41421 -2".into()),
        (
            "return cjson.encode(cmsgpack.unpack(cmsgpack.pack{1, {a = 0.1}}))",
            r#"[1,{"a":0.1}]"#.into(),
        ),
        (
            "return select(2, pcall(redis.call, 'incr', 'k'))",
            "ERR value is not an integer or out of range".into(),
        ),
        (
            "return coroutine.wrap(function() coroutine.yield(bit.tohex(255)) end)()",
            "000000ff".into(),
        ),
        (
            "return '' .. #cjson.encode(cjson.decode(('['):rep(1000) .. (']'):rep(1000)))",
            "2000".into(),
        ),
        ("error('x')", "ERR user_script:1: x script: on @user_script:1.".into()),
        (
            "pcall(string.match, ('a'):rep(1e5), ('a?'):rep(1e5))",
            stopped("its calls, patterns or data nest too deeply"),
        ),
        (
            "local s = 'a' while true do s = s .. s end",
            stopped("it needed more than 64 MiB of memory"),
        ),
    ];
    for (script, expected) in cases {
        match client.call(&["EVAL", script, "0"]) {
            Reply::Bulk(text) | Reply::Error(text) => {
                assert_eq!(String::from_utf8_lossy(&text), expected, "{script}");
            }
            other => panic!("{script}: {other:?}"),
        }
    }
}

#[test]
fn functions_outlast_warm_and_cold_starts_and_stay_secret() {
    let home = Home::default();
    let library = "#!lua name=lib\nredis.register_function('f', function() \
                   redis.log(redis.LOG_WARNING, 'swordfish') return 'swordfish' end)";
    let flags = "--arena-file arena --fsync always";
    let mut server = home.start(flags);
    assert_eq!(server.client().call(&["FUNCTION", "LOAD", library]), bulk("lib"));
    for (signal, index) in
        [(Signal::TERM, "hash"), (Signal::TERM, "ordered"), (Signal::KILL, "hash")]
    {
        let (_, log) = server.stop(signal);
        assert!(!log.contains("swordfish"));
        server = home.start(&format!("{flags} --index {index}"));
        assert_eq!(server.client().call(&["FCALL", "f", "0"]), bulk("swordfish"));
        assert_eq!(server.client().call(&["DBSIZE"]), Reply::Integer(0));
    }
    assert!(home.files().values().all(|bytes| memchr::memmem::find(bytes, b"swordfish").is_none()));
}
