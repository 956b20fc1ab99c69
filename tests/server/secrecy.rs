//! After a TLS workload, no key, value or password is anywhere that the host can look.

use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use memchr::memmem;
use rustix::process::Signal;

use crate::harness::{image, mode};
use crate::owner::{APP, Owner, PASSWORD};

const KEY: &str = "patient-record";
const VALUE: &str = "diagnosis-unknown";
const SECRETS: [&str; 3] = [KEY, VALUE, PASSWORD];

fn secrets_in(bytes: &[u8]) -> impl Iterator<Item = &'static str> {
    SECRETS.into_iter().filter(|secret| memmem::find(bytes, secret.as_bytes()).is_some())
}

/// The secrets in the memory of an emulator: inside its enclave, and outside.
fn search_memory(process: u32, enclave_len: u64) -> [Vec<&'static str>; 2] {
    let maps = fs::read_to_string(format!("/proc/{process}/maps")).unwrap();
    let mappings: Vec<(Range<u64>, Vec<&str>)> = maps
        .lines()
        .map(|line| {
            let fields: Vec<_> = line.split_whitespace().collect();
            let (start, end) = fields[0].split_once('-').unwrap();
            let [start, end] =
                [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
            (start..end, fields)
        })
        .collect();
    // The enclave has the only code that comes from no file, and is aligned to its size.
    let (code, _) =
        mappings.iter().find(|(_, fields)| fields[1].contains('x') && fields.len() == 5).unwrap();
    let base = code.start / enclave_len * enclave_len;

    let (memory, mut found) =
        (File::open(format!("/proc/{process}/mem")).unwrap(), [Vec::new(), Vec::new()]);
    for (range, _) in mappings.iter().filter(|(_, fields)| fields[1].starts_with("rw")) {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        memory.read_exact_at(&mut bytes, range.start).unwrap();
        let inside = base <= range.start && range.end <= base + enclave_len;
        found[usize::from(!inside)].extend(secrets_in(&bytes));
    }
    found
}

#[test]
fn no_secret_reaches_host_memory_the_arena_file_or_the_output() {
    let arena = tempfile::NamedTempFile::new().unwrap();
    let owner = Owner::new(&["--arena-file", arena.path().to_str().unwrap()], APP);
    owner.init();
    let mut script = String::new();
    for number in 0..300 {
        let value = VALUE.repeat(1 + number % 10 * 100);
        script += &format!(
            "SET {KEY}:{number} {value} EX 1000\nAPPEND {KEY}:{number} {VALUE}\nGET {KEY}:{number}\n"
        );
    }
    fs::write(owner.path("script"), script + "KEYS *\n").unwrap();
    let mut cli =
        owner.command(&format!("cli --allow-simulation --user app --password {PASSWORD}"));
    let replies =
        crate::stock_clients::output(cli.stdin(File::open(owner.path("script")).unwrap()));
    assert_eq!(secrets_in(replies.as_bytes()).collect::<Vec<_>>(), [KEY, VALUE]);

    let arena = fs::read(arena.path()).unwrap();
    assert!(arena.len() > 1 << 20 && secrets_in(&arena).next().is_none());
    if mode() == "emulated" {
        // An image starts with its ECREATE record, which holds the enclave's size.
        let enclave_len =
            u64::from_le_bytes(fs::read(image().unwrap()).unwrap()[12..20].try_into().unwrap());
        let [inside, outside] = search_memory(owner.server.id(), enclave_len);
        assert!(
            SECRETS.iter().all(|secret| inside.contains(secret)),
            "the search finds only {inside:?}"
        );
        assert_eq!(outside, [""; 0]);
    }
    let notice = owner.server.notice.clone();
    let (_, output) = owner.server.stop(Signal::TERM);
    assert!(secrets_in((notice + &output).as_bytes()).next().is_none());
}
