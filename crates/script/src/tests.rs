//! The sandbox and its limits. The server's tests compare the libraries with Valkey's.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use sealkv_resp::Protocol;

use crate::{Answer, Host, Interpreter, Invocation, Limits, Program};

const MIB: usize = 1 << 20;
const LIMITS: Limits = Limits { steps: 20_000_000, memory: 8 * MIB, cache: MIB };
const STEPS: &str = "ERR the script was stopped because it took more than 20000000 steps";
const MEMORY: &str = "ERR the script was stopped because it needed more than 8 MiB of memory";
const STACK: &str =
    "ERR the script was stopped because its calls, patterns or data nest too deeply";

/// Answers each command with `OK`, and lets the command `kill` end the script.
#[derive(Default)]
struct Client {
    reply: Vec<u8>,
    is_killed: Arc<AtomicBool>,
}

impl Host for Client {
    fn call(&mut self, arguments: &[&[u8]], _: Protocol) -> Answer<'_> {
        self.is_killed.store(arguments == [b"kill"], Relaxed);
        Answer { reply: b"+OK\r\n", work: 1 }
    }

    fn allows(&self, _: &[&[u8]]) -> Option<bool> {
        Some(true)
    }

    fn put(&mut self, bytes: &[u8]) {
        self.reply.extend(bytes.iter().take(MIB.saturating_sub(self.reply.len())));
    }

    fn protocol(&self) -> Protocol {
        Protocol::Resp2
    }

    fn print_double<'t>(&self, _: f64, _: &'t mut [u8; 32]) -> &'t [u8] {
        b"0.5"
    }

    fn seed(&mut self) -> u64 {
        1
    }
}

/// The reply with spaces for line ends, or the error.
fn run_in(interpreter: &mut Interpreter, program: &Program, text: &str) -> String {
    let mut client = Client::default();
    let is_killed = Arc::clone(&client.is_killed);
    let invocation = Invocation { function: 0, keys: &[], arguments: &[], is_killed: &is_killed };
    let outcome = interpreter.run(program, text.as_bytes(), &invocation, &mut client);
    let bytes = outcome.map_or_else(|error| error.0, |()| client.reply);
    String::from_utf8_lossy(&bytes).replace("\r\n", " ").trim().into()
}

fn interpreter() -> Interpreter {
    Interpreter::new(LIMITS, Box::new(|_| true))
}

/// Runs it on a stack that is smaller than an enclave's, and checks that the next script still works.
fn run(text: &str) -> String {
    let body = || {
        let mut interpreter = interpreter();
        let reply = run_in(&mut interpreter, &Program::script(), text);
        assert_eq!(run_in(&mut interpreter, &Program::script(), "return 7"), ":7");
        reply
    };
    let thread = std::thread::Builder::new().stack_size(768 * 1024);
    std::thread::scope(|scope| thread.spawn_scoped(scope, body).unwrap().join().unwrap())
}

#[track_caller]
fn assert_all(scripts: &[&str], expected: &str) {
    for script in scripts {
        let reply = run(script);
        assert!(reply == expected, "{script}: {reply:.200}");
    }
}

#[test]
fn every_kind_of_long_work_ends_at_the_step_limit() {
    assert_all(
        &[
            "while true do end",
            "return ('a'):rep(40):find(('a*'):rep(40) .. 'b')",
            "return ('a'):rep(1e5):find(('a'):rep(5e4) .. 'b', 1, true)",
            "return (''):rep(2^31 - 1)",
            "table.insert({}, -2^31 + 1, 1)",
            "local s = ('a'):rep(1e5) for i = 1, 1e3 do local _ = s < s end",
            "local s = ('1'):rep(1e5) for i = 1, 1e3 do local _ = s + 1 end",
            "local s = ('a'):rep(1e5) for i = 1, 1e3 do redis.sha1hex(s) end",
            "local s = (' '):rep(1e5) for i = 1, 1e3 do struct.size(s) end",
            "local s = (' '):rep(1e5) .. 1 for i = 1, 1e3 do cjson.decode(s) end",
            "local s = (' '):rep(1e5) for i = 1, 1e3 do loadstring(s) end",
            "for i = 1, 1e4 do collectgarbage() end",
            "for i = 1, 1e4 do pcall(error) end",
            "for i = 1, 1e5 do redis.call('ping') end",
            // These keys have one hash.
            "local t = {} for i = 1, 1e4 do t[struct.unpack('d', struct.pack('II', 2^30 - i, 2^30 + i))] = i end",
            "local t = {} for i = 1, 40 do t = {t, t} end return t",
        ],
        STEPS,
    );
}

#[test]
fn every_kind_of_growth_ends_at_the_memory_limit() {
    assert_all(
        &[
            "local s = 'a' while true do s = s .. s end",
            "local s = ('a'):rep(1e3):rep(1e3) return s..s..s..s..s..s..s..s..s..s",
            "local s, t = ('a'):rep(1e3), {} for i = 1, 1e9 do t[i] = s .. i end",
            "local t while true do t = {t, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14} end",
            "local t = {('a'):rep(1e3):rep(1e2)} for i = 1, 10 do t = {t, t} end cjson.encode(t)",
            "local t = {('a'):rep(1e3):rep(1e2)} for i = 1, 10 do t = {t, t} end cmsgpack.pack(t)",
        ],
        MEMORY,
    );
}

#[test]
fn garbage_does_not_count_against_the_memory_limit() {
    let script = "local s = 'a' for i = 1, 20 do s = s .. s end for i = 1, 100 do local _ = s .. i end return #s";
    assert_eq!(run(script), ":1048576");
}

#[test]
fn deep_recursion_in_c_or_rust_is_stopped() {
    assert_eq!(run("return ('a'):rep(1e5):match(('a?'):rep(1e5))"), STACK);
    let nested = [
        "cjson.decode_max_depth(1e9) cjson.decode(('['):rep(1e5))",
        "cjson.encode_max_depth(1e9) local t = {} t[1] = t cjson.encode(t)",
        "cmsgpack.unpack(('\\145'):rep(1e5))",
        "assert(loadstring('return ' .. ('('):rep(1e5)))",
        "local function f() return (('a'):gsub('.', f)) end f()",
        "local function f() return coroutine.wrap(f)() end f()",
        "local t = setmetatable({}, {__index = function(t, k) return t[k] + 1 end}) return t.a",
    ];
    for script in nested {
        let reply = run(script);
        let causes = ["nest", "stack overflow", "too many syntax levels"];
        assert!(causes.iter().any(|cause| reply.contains(cause)), "{script}: {reply:.200}");
    }
    assert!(run("local t = {} t[1] = t return t").ends_with("*1 -ERR reached lua stack limit"));
}

#[test]
fn no_script_catches_a_limit() {
    for (work, expected) in [
        ("while true do end", STEPS),
        ("local s = 'a' while true do s = s .. s end", MEMORY),
        ("('a'):rep(1e5):match(('a?'):rep(1e5))", STACK),
    ] {
        for catcher in [
            "pcall(f)",
            "xpcall(f, type)",
            "xpcall(error, f)",
            "coroutine.resume(coroutine.create(f))",
            "load(f)",
        ] {
            assert_all(&[&format!("local function f() {work} end {catcher} return 1")], expected);
        }
    }
    assert!(
        run("redis.call('kill') while true do pcall(type) end").starts_with("ERR Script killed")
    );
}

#[test]
fn bytecode_is_neither_written_nor_loaded() {
    assert_eq!(run("return string.dump == nil"), ":1");
    for script in [
        "\x1bLuaQ",
        "assert(loadstring('\\27LuaQ'))",
        "assert(load(function() return '\\27LuaQ' end))",
    ] {
        assert!(run(script).contains("unexpected symbol near 'char(27)'"), "{script}");
    }
}

#[test]
fn the_globals_are_exactly_these() {
    let script = "local t = {} for name in pairs(_G) do t[#t + 1] = name end table.sort(t) return {ok = table.concat(t, ' ')}";
    assert_eq!(
        run(script),
        "+ARGV KEYS _G _VERSION assert bit cjson cmsgpack collectgarbage coroutine error gcinfo \
         getmetatable ipairs load loadstring math next os pairs pcall rawequal rawget rawset redis \
         select server setmetatable string struct table tonumber tostring type unpack xpcall"
    );
}

#[test]
fn known_faults_of_lua_are_closed() {
    // CVE-2025-49844: the name of a chunk is collected, and its memory reused, while it is parsed.
    let reader = "local n = 0 local f = load(function() n = n + 1 collectgarbage() \
        for i = 1, 50 do local _ = ('%08d'):format(i) end return ({' ', ' ', 'error(\"x\")'})[n] end) \
        return {ok = select(2, pcall(f))}";
    assert_eq!(run(reader), "+(load):1: x");
    // CVE-2025-46817.
    assert!(run("return unpack({}, -2^31, 2^31 - 1)").contains("too many results to unpack"));
    assert!(run("return unpack({}, 0, 2^31 - 1)").contains("too many results to unpack"));
    // CVE-2014-5461: many parameters and few arguments, at each height of a new stack.
    let parameters: String = (0..190).map(|number| format!("p{number}, ")).collect();
    let script = format!(
        "local function f({parameters} ...) return select('#', ...) + (p189 or 1) end \
         local function at(n) if n == 0 then return f() + 0 end return at(n - 1) + 0 end \
         local sum = 0 for n = 1, 200 do sum = sum + coroutine.wrap(at)(n) end return sum"
    );
    assert_eq!(run(&script), ":200");
}

#[test]
fn nothing_passes_from_one_run_to_the_next() {
    let mut interpreter = interpreter();
    let script = "local before = {cjson.encode(1/3), math.random(1e6), collectgarbage('setpause', 7), gcinfo()} \
        cjson.encode_number_precision(1) math.randomseed(3) KEYS[1] = (KEYS[1] or 0) + 1 return {before, KEYS}";
    let library =
        "#!lua name=a\nlocal n = 0 redis.register_function('f', function() n = n + 1 return n end)";
    let (first, second) = (Program::script(), Program::library());
    let reply = run_in(&mut interpreter, &first, script);
    assert!(reply.contains("0.33333333333333"), "{reply}");
    for _ in 0..3 {
        assert_eq!(run_in(&mut interpreter, &first, script), reply);
        assert_eq!(run_in(&mut interpreter, &second, library), ":1");
    }
}

#[test]
fn all_memory_is_allowed_first_and_given_back() {
    let held = Arc::new(AtomicUsize::new(0));
    let counter = Arc::clone(&held);
    let allowance =
        move |bytes| (bytes <= 3 * MIB).then(|| counter.store(bytes, Relaxed)).is_some();
    let mut interpreter = Interpreter::new(LIMITS, Box::new(allowance));
    assert_eq!(held.load(Relaxed), 0);
    for number in 0..100 {
        let reply = run_in(&mut interpreter, &Program::script(), &format!("return {number}"));
        assert_eq!(reply, format!(":{number}"));
    }
    let at_rest = held.load(Relaxed);
    assert!((MIB..=MIB + MIB / 2).contains(&at_rest), "{at_rest}");
    let reply = run_in(&mut interpreter, &Program::script(), "return #('a'):rep(1e3):rep(2e3)");
    assert!(reply.ends_with("buffer budget has no room for it"), "{reply}");
    assert!(held.load(Relaxed) <= MIB + MIB / 2);
    interpreter.forget();
    assert!(held.load(Relaxed) < 600 * 1024);
}

#[test]
fn a_program_too_large_for_an_image_runs_again() {
    let (mut interpreter, program) = (interpreter(), Program::script());
    let text = format!("return #'{}'", "a".repeat(600 * 1024));
    for _ in 0..2 {
        assert_eq!(run_in(&mut interpreter, &program, &text), ":614400");
    }
}

#[test]
fn values_survive_each_encoding() {
    let script = "local function same(a, b) if type(a) ~= 'table' then return a == b end \
            for k, v in pairs(a) do if not same(v, b[k]) then return false end end return #a == #b end \
        local function make(depth) local kind = math.random(depth > 3 and 3 or 5) \
            if kind == 1 then return math.random(-2^30, 2^30) / 2 ^ math.random(0, 3) end \
            if kind == 2 then return string.char(math.random(0, 255)):rep(math.random(0, 40)) end \
            if kind == 3 then return math.random(2) == 1 end \
            local t = {} for i = 1, math.random(0, 5) do t[kind == 4 and i or 'k' .. i] = make(depth + 1) end return t end \
        for i = 1, 300 do local v, n = make(0), math.random(-2^23, 2^23 - 1) \
            assert(same(v, cjson.decode(cjson.encode(v))) and same(v, cmsgpack.unpack(cmsgpack.pack(v)))) \
            assert(struct.unpack('>i3', struct.pack('>i3', n)) == n and bit.tobit(tonumber(bit.tohex(n), 16)) == n) end \
        return 1";
    assert_eq!(run(script), ":1");
}

#[test]
fn decoders_meet_any_bytes_with_a_value_or_an_error() {
    let script = "local letters = '{}[]\":,\\\\u0d8-.ex !ic<s\\0\\129\\146\\203\\220\\219' \
        local function noise() local t = {} for i = 1, math.random(12) do \
            local at = math.random(#letters) t[i] = letters:sub(at, at) end return table.concat(t) end \
        for i = 1, 500 do local a, b = noise(), noise() pcall(cjson.decode, a) pcall(cmsgpack.unpack, a) \
            pcall(struct.unpack, a, b) pcall(struct.pack, a, 1, b) tonumber(a) end return 1";
    assert_eq!(run(script), ":1");
}
