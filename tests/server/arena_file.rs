//! `--arena-file`, which gives the test the powers of a hostile host.

use std::fs;
use std::io::Write;
use std::path::PathBuf;

use sealkv_resp::Reply;
use tempfile::TempDir;

use crate::harness::{Client, Server, bulk, error_code, ok, refusal, sealkv};

const KEYS: usize = 5000;

struct Exposed {
    server: Server,
    client: Client,
    path: PathBuf,
    _folder: TempDir,
}

impl Exposed {
    fn filled() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("arena");
        let server = Server::start(&["--arena-file", path.to_str().unwrap()]);
        let mut client = server.client();
        client.fill(KEYS);
        Self { server, client, path, _folder: folder }
    }

    fn read(&self) -> Vec<u8> {
        fs::read(&self.path).unwrap()
    }

    fn overwrite(&self, bytes: &[u8]) {
        fs::File::options().write(true).open(&self.path).unwrap().write_all(bytes).unwrap();
    }

    /// Reads every key, and counts the `INTEGRITY` errors. Any other reply must be `expected`.
    fn refused_reads(&mut self, expected: impl Fn(usize) -> Reply) -> usize {
        let replies = self.client.get_all(KEYS).into_iter().enumerate();
        let wrong = replies.filter(|(number, reply)| *reply != expected(*number));
        wrong.inspect(|(_, reply)| assert_eq!(error_code(reply), Some("INTEGRITY"))).count()
    }
}

fn as_filled(number: usize) -> Reply {
    bulk(Client::value(number))
}

#[test]
fn the_file_holds_the_data_and_no_plaintext() {
    let mut store = Exposed::filled();
    let large = "value:large ".repeat(50_000);
    assert_eq!(store.client.call(&["SET", "key:0000large", &large]), ok());
    let bytes = store.read();
    assert!(bytes.iter().filter(|&&byte| byte != 0).count() > large.len() + KEYS * 32);
    assert!(!bytes.windows(6).any(|text| text == b"value:" || text == b"key:00"));
}

#[test]
fn changed_bytes_give_integrity_errors_and_other_keys_are_still_served() {
    let mut store = Exposed::filled();
    assert_eq!(store.refused_reads(as_filled), 0);
    let mut bytes = store.read();
    bytes.iter_mut().filter(|byte| **byte != 0).skip(100).step_by(4001).for_each(|byte| *byte ^= 1);
    store.overwrite(&bytes);
    assert!((1..KEYS).contains(&store.refused_reads(as_filled)));
    assert_ne!(store.client.info("integrity_failures"), "0");
}

#[test]
fn a_rolled_back_file_never_gives_an_old_value_or_a_deleted_key() {
    let mut store = Exposed::filled();
    let old = store.read();
    store
        .client
        .call_each(0..KEYS / 2, |n| ["SET".into(), Client::key(n), "a newer value 16".into()]);
    store.client.call_each(KEYS / 2..KEYS, |n| ["DEL".into(), Client::key(n)]);
    store.overwrite(&old);
    let current = |number| if number < KEYS / 2 { bulk("a newer value 16") } else { Reply::Null };
    assert!(store.refused_reads(current) >= KEYS / 2);
}

#[test]
fn a_zeroed_file_is_not_an_empty_store() {
    let mut store = Exposed::filled();
    store.overwrite(&vec![0; store.read().len()]);
    assert_eq!(store.refused_reads(as_filled), KEYS);
    assert_eq!(error_code(&store.client.call(&["KEYS", "*"])), Some("INTEGRITY"));
}

#[test]
fn a_file_that_is_cut_short_gives_integrity_errors_and_no_crash() {
    let mut store = Exposed::filled();
    fs::write(&store.path, "").unwrap();
    assert_eq!(store.refused_reads(as_filled), KEYS);
}

#[test]
fn a_second_server_is_refused_and_a_later_one_starts_empty() {
    let mut store = Exposed::filled();
    let line = refusal(sealkv(&["serve", "--port", "0", "--arena-file"]).arg(&store.path));
    assert!(line.contains("another store is using it"), "{line}");
    assert_eq!(store.refused_reads(as_filled), 0);

    drop(store.server);
    let later = Server::start(&["--arena-file", store.path.to_str().unwrap()]);
    assert_eq!(later.client().call(&["DBSIZE"]), Reply::Integer(0));
}

#[test]
fn another_kind_of_file_is_not_overwritten() {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, "the only copy").unwrap();
    let line = refusal(sealkv(&["serve", "--port", "0", "--arena-file"]).arg(file.path()));
    assert!(line.contains("not a sealkv arena file"), "{line}");
    assert_eq!(fs::read(&file).unwrap(), b"the only copy");
}
