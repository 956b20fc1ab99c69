//! `sealkv import` and `sealkv export`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Output;

use sealkv_resp::Reply;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{
    Client, Server, bulk, free_address, ok, openssl, refusal, say_skipped, sealkv, valkey,
};
use crate::owner::Owner;

/// Every type, as release 1 exports it, in the order of the lines' bytes.
const FIXTURE: &str = include_str!("../fixtures/export-1.jsonl");

fn run(server: &Server, words: &[&str]) -> Output {
    sealkv(&[words[0], "--port", &server.port()]).args(&words[1..]).output().unwrap()
}

/// What it prints, given that it ends with this status.
#[track_caller]
fn report(output: Output, status: i32) -> String {
    let [out, errors] = [output.stdout, output.stderr].map(|it| String::from_utf8(it).unwrap());
    assert_eq!(output.status.code(), Some(status), "{out}{errors}");
    assert!(!errors.contains("secret"), "{errors}");
    out
}

struct Files(TempDir);

impl Files {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn write(&self, name: &str, bytes: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    /// The sorted lines of an export.
    fn contents(&self, server: &Server) -> Vec<String> {
        let path = self.path("contents.JSONL");
        report(run(server, &["export", &path]), 0);
        let mut lines: Vec<_> =
            fs::read_to_string(&path).unwrap().lines().map(String::from).collect();
        fs::remove_file(path).unwrap();
        lines.sort();
        lines
    }

    /// A Valkey that loads `dump.rdb`, if there is one.
    fn valkey(&self, flags: &[&str]) -> Option<Server> {
        let (mut command, address) = (valkey("valkey-server")?, free_address());
        command.args(["--bind", "127.0.0.1", "--save", "", "--dir", &self.path(""), "--port"]);
        Some(Server::spawn(command.arg(address.port().to_string()).args(flags), Some(address)))
    }
}

fn filled(files: &Files) -> Server {
    let server = Server::start(&[]);
    let said = report(run(&server, &["import", &files.write("in.jsonl", FIXTURE)]), 0);
    assert!(said.starts_with("Imported 9 keys and 1 library of functions from "), "{said}");
    server
}

fn flush(client: &mut Client) {
    assert_eq!([client.call(&["FLUSHALL"]), client.call(&["FUNCTION", "FLUSH"])], [ok(), ok()]);
}

#[test]
fn every_type_survives_json_lines_rdb_and_valkey() {
    let files = Files::new();
    let (server, expected) = (filled(&files), Vec::from_iter(FIXTURE.lines()));
    let mut client = server.client();
    assert_eq!(client.call(&[&b"GET"[..], b"\xff\0"]), bulk(b"\x80\r\n"));
    assert_eq!(client.call(&["PEXPIRETIME", "list"]), Reply::Integer(4_102_444_800_123));
    assert_eq!(files.contents(&server), expected);

    let dump = files.path("dump.rdb");
    report(run(&server, &["export", &dump]), 0);
    assert!(
        refusal(&mut sealkv(&["export", "--port", &server.port(), &dump])).contains("it exists")
    );
    flush(&mut client);
    report(run(&server, &["import", &dump]), 0);
    assert_eq!(files.contents(&server), expected);

    let Some(valkey) = files.valkey(&["--sanitize-dump-payload", "yes"]) else { return };
    assert_eq!(valkey.client().call(&["SAVE"]), ok());
    assert!(fs::read(&dump).unwrap().starts_with(b"VALKEY080"));
    for source in [&[&*dump][..], &["--from", &format!("redis://{}", valkey.address)]] {
        flush(&mut client);
        report(run(&server, &[&["import"], source].concat()), 0);
        assert_eq!(files.contents(&server), expected);
    }
}

#[test]
fn keys_larger_than_a_batch_and_the_buffer_budget_move_in_parts() {
    let (files, server) =
        (Files::new(), Server::start(&["--buffer-memory", "4mb", "--threads", "1"]));
    let long = |number: usize| format!("{number:0>600}");
    let names = || (0..4000).map(long);
    let pending = |id| json!({"id": id, "delivered_ms": 5, "deliveries": 2});
    let consumer = json!({"name": "ann", "seen_ms": 1, "pending": [pending("1-0"), pending("5-0"), pending("5-1")]});
    let stream = json!({
        "entries": Vec::from_iter((2..4000).map(|at| json!({"id": format!("{at}-0"), "fields": ["f", long(at)]}))),
        "last_id": "9000-0", "max_deleted_id": "5-1", "entries_added": 5000,
        "groups": [{"name": "g", "last_id": "6-0", "entries_read": 7, "consumers": [consumer]}],
    });
    let keys = [
        ("hash", Value::from_iter(names().map(|name| (name, "v")))),
        ("list", Value::from_iter(names())),
        ("set", Value::from_iter(names())),
        ("stream", stream),
        ("zset", Value::from_iter(names().map(|name| (name, 0.1)))),
    ];
    let lines = keys.map(|(key, value)| json!({"db": 0, "key": key, "type": key, "value": value, "expires_at_ms": 4_102_444_800_000_u64, "version": 1}));
    report(
        run(
            &server,
            &[
                "import",
                &files.write("large.jsonl", lines.each_ref().map(Value::to_string).join("\n")),
            ],
        ),
        0,
    );
    assert!(matches!(server.client().call(&["DUMP", "list"]), Reply::Error(_)));

    let without_times = |mut line: Value| {
        if let Some(Value::Object(consumer)) = line.pointer_mut("/value/groups/0/consumers/0") {
            consumer.retain(|name, _| !name.ends_with("_ms"));
            // It is worked out from an idle time.
            consumer["pending"].as_array_mut().unwrap().iter_mut().for_each(|it| {
                it["delivered_ms"] = (it["delivered_ms"].as_u64() < Some(60_000)).into()
            });
        }
        line
    };
    let exported =
        files.contents(&server).into_iter().map(|line| without_times(line.parse().unwrap()));
    assert!(exported.eq(lines.map(without_times)));
}

#[test]
fn a_damaged_file_is_refused_with_its_offset_before_anything_is_written() {
    let files = Files::new();
    let (server, dump) = (filled(&files), files.path("dump.rdb"));
    report(run(&server, &["export", &dump]), 0);
    flush(&mut server.client());
    let whole = fs::read(&dump).unwrap();
    let (len, mut changed) = (whole.len(), whole.clone());
    changed[whole.windows(5).position(|it| it == b"plain").unwrap()] ^= 1;
    let line = |text: &str| format!("{{\"key\":\"a\",\"value\":\"b\"}}\n{text}").into_bytes();
    for (name, bytes, cause) in [
        ("a.rdb", changed, format!("at offset {}: the checksum", len - 8)),
        ("a.rdb", whole[..len - 3].to_vec(), format!("at offset {}: it ends before", len - 8)),
        (
            "a.aof",
            [&whole, &b"*1\r\n"[..]].concat(),
            format!("at offset {len}: it is damaged: more follows"),
        ),
        ("a.rdb", b"REDIS0099\xff".to_vec(), "version 99".into()),
        ("a.rdb", vec![], "at offset 0".into()),
        ("a.gz", b"\x1f\x8b\x08".to_vec(), "compressed".into()),
        ("a.json", b"[\n{}]".to_vec(), "jq -c".into()),
        (
            "a.jsonl",
            line(r#"{"key":"secret","value":"secret"#),
            "line 2, at offset 24: its object does not end".into(),
        ),
        ("a.jsonl", line(r#"{"key":"k","value":"v","tll":5}"#), "\"tll\" is none of".into()),
        (
            "a.jsonl",
            line(r#"{"key":"k","value":"v","ttl":"secret"}"#),
            "\"ttl\" must be a whole number".into(),
        ),
        (
            "a.jsonl",
            line(r#"{"key":"k","type":"list","value":"secret"}"#),
            "must be an array".into(),
        ),
        ("a.jsonl", line(r#"{"secret":"secret"}"#), "\"key\" is missing".into()),
        ("a.jsonl", line(r#"{"key":"k","value":"v","version":2}"#), "newer".into()),
    ] {
        let said =
            refusal(&mut sealkv(&["import", "--port", &server.port(), &files.write(name, bytes)]));
        assert!(
            said.contains("nothing was imported")
                && said.contains(&cause)
                && !said.contains("secret"),
            "{said}"
        );
    }
    assert_eq!(files.contents(&server), [""; 0]);
}

#[test]
fn lines_are_read_as_people_write_them() {
    let (files, server) = (Files::new(), Server::start(&[]));
    let text = "\u{feff}{\"Key\": 7, \"value\": 1.10, \"ttl\": \"600\", \"db\": 0.0}\r\n\r\n {\"key\":\"é\",\"value\":{\"b\":1,\"a\":\"x\"},\"db\":null,\"ttl\":-1}";
    let utf16: Vec<_> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        let mut client = server.client();
        flush(&mut client);
        report(run(&server, &["import", &files.write("keys.txt", bytes)]), 0);
        assert_eq!(client.call(&["GET", "7"]), bulk("1.10"));
        assert!(matches!(client.call(&["TTL", "7"]), Reply::Integer(400..=600)));
        assert_eq!(
            client.call(&["HGETALL", "é"]),
            Reply::Array(["b", "1", "a", "x"].map(bulk).into())
        );
    }
}

#[test]
fn what_is_left_out_is_named_and_the_rest_is_imported() {
    let (files, server) = (Files::new(), Server::start(&[]));
    let mut client = server.client();
    client.call(&["MSET", "secret1", "old", "secret2", "old"]);
    let rdb = [
        &b"REDIS0009\x00\x07secret1\x03new\x01\x07secret2\x01\x01x"[..],
        // A value of the module type ReJSON-RL, with one string.
        b"\x07\x07secret3\x81\x45\xe2\x52\x38\xdf\x91\x2c\x03\x05\x02{}\x00",
        b"\xfd\x01\0\0\0\x00\x04gone\x01v\x00\x04last\x01v\xfe\x10\x00\x07secret4\x01v\xff\0\0\0\0\0\0\0\0",
    ];
    let path = files.write("dump", rdb.concat());
    assert!(
        report(sealkv(&["import", "--dry-run", &path]).output().unwrap(), 1)
            .contains("has 3 keys to import")
    );
    let said = report(run(&server, &["import", &path]), 1);
    for line in [
        "\"secret1\" in database 0: all of it: the store has that key",
        "\"secret2\" in database 0: all of it: the store has that key",
        "\"secret3\" in database 0: the module type ReJSON-RL",
        "\"secret4\" in database 16: all of it: sealkv has the databases 0 to 15",
        "Imported 1 key from ",
        "1 more key had expired",
    ] {
        assert!(said.contains(line), "{said}");
    }
    assert_eq!(
        client.call(&["MGET", "secret1", "secret2", "last"]),
        Reply::Array(["old", "old", "v"].map(bulk).into())
    );
    assert!(report(run(&server, &["import", "--replace", &path]), 1).contains("Imported 3 keys"));
    assert_eq!(
        [client.call(&["GET", "secret1"]), client.call(&["LPOP", "secret2"])],
        [bulk("new"), bulk("x")]
    );
}

#[test]
fn an_import_that_makes_the_store_evict_says_so() {
    let flags = ["--maxmemory", "1mb", "--maxmemory-policy", "allkeys-lru"];
    let (files, server) = (Files::new(), Server::start(&flags));
    let line = |key| format!("{}\n", json!({"key": key, "value": "v".repeat(2000)}));
    let path = files.write("many.jsonl", String::from_iter((0..1000).map(line)));
    let said = report(run(&server, &["import", &path]), 1);
    let Reply::Integer(left) = server.client().call(&["DBSIZE"]) else { panic!("no count") };
    assert!(said.contains(&format!(": {} of the store's keys, which it evicted", 1000 - left)));
}

#[test]
fn the_rights_that_the_manual_names_are_enough() {
    let needs = include_str!("../../docs/migration.md").split("The user needs `").skip(1);
    let users = ["import", "export"].into_iter().zip(needs).map(|(name, text)| {
        format!("[users.{name}]\npassword = 'p'\nrules = '{}'\n", text.split('`').next().unwrap())
    });
    let owner = Owner::new(&["--await-init"], String::from_iter(users));
    owner.init();
    let large = json!({"key": "large", "ttl": 600, "value": vec!["e".repeat(1000); 600]});
    fs::write(owner.path("in.jsonl"), format!("{FIXTURE}{large}")).unwrap();
    for (name, file) in [("import", "in.jsonl"), ("export", "out.rdb")] {
        let said = owner.run(&format!("{name} --user {name} -a p --allow-simulation {file}"));
        assert!(said.contains("ported 10 keys and 1 library"), "{said}");
    }
}

#[test]
fn a_server_with_tls_a_password_and_no_dump_is_copied() {
    let files = Files::new();
    let [certificate, key] = ["cert.pem", "key.pem"].map(|name| files.path(name));
    let words = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=old -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let Some(mut openssl) = openssl(words) else { return };
    assert!(
        openssl.args(["-out", &certificate, "-keyout", &key]).output().unwrap().status.success()
    );
    let port = free_address().port().to_string();
    let tls = [
        "--tls-port",
        &port,
        "--tls-cert-file",
        &certificate,
        "--tls-key-file",
        &key,
        "--tls-auth-clients",
        "no",
    ];
    let Some(valkey) = files.valkey(&tls) else { return };
    let (mut old, server) = (valkey.client(), Server::start(&[]));
    for line in [
        "ACL SETUSER mover on >p@ss/ ~* +@all -dump",
        "SET a b PXAT 4102444800123",
        "HSETEX h EX 9999 FIELDS 1 f v",
        "SELECT 3",
        "ZADD z 1.5 m",
    ] {
        old.call(&Vec::from_iter(line.split(' ')));
    }
    let url = format!("rediss://mover:p@ss/@127.0.0.1:{port}");
    let said = refusal(
        sealkv(&["import", "--port", &server.port(), "--from", &url]).env("SSL_CERT_FILE", &key),
    );
    assert!(said.contains("certificate") && !said.contains("p@ss"), "{said}");
    let said = report(run(&server, &["import", "--from", &url, "--from-ca", &certificate]), 1);
    assert!(said.contains("\"h\" in database 0: the TTL of 1 of its hash's fields"), "{said}");
    assert_eq!(
        files.contents(&server),
        [
            r#"{"db":0,"key":"a","expires_at_ms":4102444800123,"type":"string","value":"b","version":1}"#,
            r#"{"db":0,"key":"h","type":"hash","value":{"f":"v"},"version":1}"#,
            r#"{"db":3,"key":"z","type":"zset","value":{"m":1.5},"version":1}"#,
        ]
    );
}

/// Each key of a public file, as its description has it.
fn described(description: &Path) -> Vec<(Value, Value, Value)> {
    let all: Vec<Value> = serde_json::from_slice(&fs::read(description).unwrap()).unwrap();
    let keys = all.into_iter().filter(|it| {
        it["type"] != "aux" && it["type"] != "functions" && it["expiration"].is_null()
    });
    let each = |list: &Value, pick: fn(&Value) -> (String, Value)| {
        Value::from_iter(list.as_array().unwrap().iter().map(pick))
    };
    let keys = keys.map(|it| {
        let value = match it["type"].as_str().unwrap() {
            "string" => it["value"].clone(),
            "list" => it["values"].clone(),
            "set" => each(&it["members"], |it| (it.as_str().unwrap().into(), Value::Null)),
            "hash" => it["hash"].clone(),
            "zset" => each(&it["entries"], |it| {
                (it["member"].as_str().unwrap().into(), it["score"].as_f64().into())
            }),
            _ => each(&it["entries"][0]["msgs"], |it| {
                (it["id"].as_str().unwrap().into(), it["fields"].clone())
            }),
        };
        (it["db"].clone(), it["key"].clone(), value)
    });
    keys.collect()
}

/// A line of an export in that form. The descriptions are lossy for binary data.
fn as_described(line: &str) -> (Value, Value, Value) {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let mut line: Value = line.parse().unwrap();
    let (value, text) = (line["value"].take(), |it: &Value| it.as_str().unwrap().to_owned());
    let value = match line["type"].as_str().unwrap() {
        "string" if value.is_object() => {
            String::from_utf8_lossy(&BASE64_STANDARD.decode(text(&value["base64"])).unwrap()).into()
        }
        "set" => value.as_array().unwrap().iter().map(|it| (text(it), Value::Null)).collect(),
        "stream" => Value::from_iter(value["entries"].as_array().unwrap().iter().map(|entry| {
            let fields = entry["fields"]
                .as_array()
                .unwrap()
                .chunks(2)
                .map(|pair| (text(&pair[0]), pair[1].clone()));
            (text(&entry["id"]), Value::from_iter(fields))
        })),
        _ => value,
    };
    (line["db"].take(), line["key"].take(), value)
}

#[test]
fn public_files_of_every_version_are_imported() {
    let folder = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../shared/data/rdb");
    let Ok(listing) = fs::read_dir(folder) else {
        return say_skipped("../shared/data/rdb is absent");
    };
    let (files, server, mut count) = (Files::new(), Server::start(&[]), 0);
    for path in listing
        .map(|entry| entry.unwrap().path())
        .filter(|it| it.extension() == Some("rdb".as_ref()))
    {
        flush(&mut server.client());
        let (name, output) =
            (path.display().to_string(), run(&server, &["import", path.to_str().unwrap()]));
        let has_field_ttls = name.ends_with("_hfe.rdb");
        assert_eq!(
            report(output, has_field_ttls.into()).contains("the TTL of"),
            has_field_ttls,
            "{name}"
        );
        let (libraries, keys): (Vec<_>, Vec<_>) = files
            .contents(&server)
            .into_iter()
            .partition(|it| it.starts_with("{\"type\":\"function"));
        let (found, expected) = (
            Vec::from_iter(keys.iter().map(|it| as_described(it))),
            described(&path.with_extension("json")),
        );
        assert!(
            found.len() == expected.len() && found.iter().all(|it| expected.contains(it)),
            "{name}: {found:.999?}"
        );
        assert_eq!(libraries.len(), usize::from(name.ends_with("function.rdb")));
        count += 1;
    }
    assert!(count >= 22);
}
