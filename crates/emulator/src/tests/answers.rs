//! False answers to the enclave's calls: settings, memory and quotes.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use sealkv_actors::control::{Answer, Call, Start, TARGET_INFO_LEN};

use super::rig::{Lie, NOW, Rig, settings};

/// Makes a false address from the honest one and the enclave's addresses.
pub type Pointer = fn(u64, &Range<u64>) -> u64;

pub const POINTERS: [Pointer; 7] = [
    |_, inside| inside.start,
    |_, inside| inside.start.midpoint(inside.end),
    |_, inside| inside.start - 8,
    |_, inside| inside.end - 8,
    |_, _| u64::MAX - 7,
    |_, _| 0,
    |honest, _| honest + 4,
];

fn refusal(lie: impl Lie) -> String {
    Rig::start(lie).err().expect("it started")
}

#[test]
fn a_mailbox_that_touches_the_enclave_or_is_misaligned_is_refused() {
    for pointer in POINTERS {
        let reason = refusal(move |call, answer, inside| match (call, answer) {
            (Call::Mailbox(_), Answer::Memory { address, len }) => {
                Answer::Memory { address: pointer(address, inside), len }
            }
            (_, answer) => answer,
        });
        assert_eq!(reason, "a mailbox is not in aligned memory outside the enclave");
    }
}

#[test]
fn an_arena_that_touches_the_enclave_is_no_memory_and_the_store_goes_on() {
    let chosen = Arc::new(Mutex::new(None::<Pointer>));
    let pointer = Arc::clone(&chosen);
    let lie = move |_: &Call, answer, inside: &_| match (*pointer.lock().unwrap(), answer) {
        (Some(pointer), Answer::Memory { address, len }) => {
            Answer::Memory { address: pointer(address, inside), len }
        }
        (_, answer) => answer,
    };
    let mut rig = Rig::start(lie).unwrap();
    rig.tick(NOW, 0);
    for pointer in POINTERS {
        *chosen.lock().unwrap() = Some(pointer);
        let reply = rig.ask("SET key value");
        assert!(reply.starts_with("-OOM"), "{reply}");
    }
    *chosen.lock().unwrap() = None;
    assert_eq!(rig.ask("GET key"), "$-1\r\n");
    assert_eq!(rig.ask("SET key value"), "+OK\r\n");
    assert_eq!(rig.ask("GET key"), "$5\r\nvalue\r\n");
}

#[test]
fn impossible_settings_are_refused() {
    let honest = settings();
    for (start, cause) in [
        (Start { threads: 0, ..honest }, "--threads must be"),
        (Start { threads: usize::MAX, ..honest }, "--threads must be"),
        (Start { trusted_memory: 0, ..honest }, "too small"),
        (Start { trusted_memory: usize::MAX, ..honest }, "cannot hold these budgets"),
        (Start { buffer_memory: usize::MAX, ..honest }, "cannot hold these budgets"),
        (Start { buffer_memory: 0, ..honest }, "too small"),
        (Start { max_connections: 0, ..honest }, "connection limit"),
    ] {
        let reason = refusal(move |_, answer, _| match answer {
            Answer::Start(_) => Answer::Start(start),
            answer => answer,
        });
        assert!(reason.contains(cause), "{reason}");
    }
    assert!(refusal(|_, _, _| Answer::Done).contains("does not fit"));
}

/// Starts as on hardware, with a quoting enclave that makes `quote` of the report.
fn start_with_quotes(target_len: usize, quote: fn(&[u8]) -> Vec<u8>) -> Result<Rig, String> {
    Rig::start(move |call, answer, _| match call {
        Call::Hello(_) => Answer::Start(Start { emulated: false, ..settings() }),
        Call::QuotingTarget => Answer::Bytes(vec![7; target_len]),
        Call::Quote(report) => Answer::Bytes(quote(&report[..])),
        _ => answer,
    })
}

#[test]
fn sgx_mode_starts_only_with_a_quote_of_its_own_report() {
    let fitting = |report: &[u8]| [&[0; 48], &report[..384], &[1; 4500]].concat();
    let mut rig = start_with_quotes(TARGET_INFO_LEN, fitting).unwrap();
    rig.tick(NOW, 0);
    assert!(rig.ask("INFO sealkv").contains("enclave_mode:sgx"));

    for (outcome, cause) in [
        (start_with_quotes(TARGET_INFO_LEN - 1, fitting), "does not fit"),
        (start_with_quotes(TARGET_INFO_LEN, |_| vec![0; 5000]), "not for this enclave's report"),
        (start_with_quotes(TARGET_INFO_LEN, |_| Vec::new()), "not for this enclave's report"),
    ] {
        let reason = outcome.err().expect("it started");
        assert!(reason.contains(cause), "{reason}");
    }
}
