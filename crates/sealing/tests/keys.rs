//! Who gets which sealing key.

use sealkv_journal::SealingKey;
use sealkv_sealing::Versions;
use sealkv_sealing::software::{DEVELOPMENT, Fuses};
use sgx_isa::{Attributes, AttributesFlags, Report};

fn fuses() -> Fuses {
    Fuses([7; 32].into())
}

fn enclave() -> Report {
    let flags = AttributesFlags::INIT | AttributesFlags::MODE64BIT;
    let identity = Report { mrsigner: DEVELOPMENT, isvprodid: 1, ..Report::default() };
    Report { isvsvn: 5, cpusvn: [3; 16], attributes: Attributes { flags, xfrm: 7 }, ..identity }
}

fn stored() -> Vec<u8> {
    Versions { isvsvn: 5, cpusvn: [3; 16] }.request(&[9; 32])
}

fn key_in(change: impl FnOnce(&mut Report), stored: &[u8]) -> Result<SealingKey, String> {
    let mut enclave = enclave();
    change(&mut enclave);
    let running = Versions { isvsvn: enclave.isvsvn, cpusvn: enclave.cpusvn };
    running.key(stored, |request| fuses().egetkey(&enclave, request))
}

fn original() -> [u8; 16] {
    *key_in(|_| {}, &stored()).unwrap().key
}

#[test]
fn format_1_keeps_its_bytes_and_its_keys() {
    assert_eq!(stored(), [&[1, 0, 5, 0][..], &[3; 16], &[9; 32]].concat());
    // From `openssl mac`, over the fields in their order.
    assert_eq!(u128::from_be_bytes(original()), 0xa91b77513d1633b485bdb84136d21431);
}

#[test]
fn another_build_by_the_same_signer_and_native_mode_have_the_same_key() {
    let rebuilt = key_in(|it| (it.mrenclave, it.attributes.xfrm) = ([1; 32], 3), &stored());
    for found in [rebuilt, fuses().native_key(&stored())].map(Result::unwrap) {
        assert_eq!((*found.key, found.outdated), (original(), false));
    }
}

#[test]
fn after_a_rise_in_either_version_the_old_key_is_there_and_outdated() {
    for rise in [|it: &mut Report| it.isvsvn += 1, |it: &mut Report| it.cpusvn[9] += 1] {
        let found = key_in(rise, &stored()).unwrap();
        assert_eq!((*found.key, found.outdated), (original(), true));
    }
}

#[test]
fn a_lower_version_is_refused_by_name() {
    let refusal = |fall: fn(&mut Report)| key_in(fall, &stored()).err().unwrap();
    assert!(refusal(|it| it.isvsvn = 4).contains("security version 5, and this one has 4"));
    assert!(refusal(|it| it.cpusvn[..2].copy_from_slice(&[9, 2])).contains("microcode"));
}

#[test]
fn another_signer_product_or_machine_and_a_debug_enclave_have_other_keys() {
    let changes: [fn(&mut Report); 3] = [
        |it| it.mrsigner[0] ^= 1,
        |it| it.isvprodid = 2,
        |it| it.attributes.flags |= AttributesFlags::DEBUG,
    ];
    for change in changes {
        assert_ne!(*key_in(change, &stored()).unwrap().key, original());
    }
    assert_ne!(*Fuses([8; 32].into()).native_key(&stored()).unwrap().key, original());
}

#[test]
fn no_other_request_gives_the_same_key() {
    for at in 0..stored().len() {
        let mut changed = stored();
        changed[at] ^= 1;
        assert!(key_in(|_| {}, &changed).ok().is_none_or(|found| *found.key != original()));
        assert!(key_in(|_| {}, &stored()[..at]).is_err());
    }
    assert!(key_in(|_| {}, &[stored(), vec![0]].concat()).is_err());
}
