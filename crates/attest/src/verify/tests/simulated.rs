//! Whole chains, with simulated evidence.

use std::time::UNIX_EPOCH;

use crate::verify::{Expectations, Presented, Refusal, Verified};
use crate::{
    Authority, Durability, Fsync, Mode, Native, Ownership, Platform, PlatformError, Proof,
    WitnessKind, sha256, simulation,
};

const SIGNER: [u8; 32] = [5; 32];
const IMAGE: [u8; 32] = [6; 32];

/// An emulated enclave of product 1 and version 3, whose proofs pass through a function.
struct Emulated(fn(&mut Proof));

impl Platform for Emulated {
    fn mode(&self) -> Mode {
        Mode::Emulated
    }

    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), PlatformError> {
        Native.fill_random(bytes)
    }

    fn prove(&self, report_data: &[u8; 64]) -> Result<Proof, PlatformError> {
        let mut report = [0; simulation::REPORT_LEN];
        report[64..96].copy_from_slice(&IMAGE);
        report[128..160].copy_from_slice(&SIGNER);
        report[256..260].copy_from_slice(&[1, 0, 3, 0]);
        report[320..].copy_from_slice(report_data);
        let mut proof = Proof { mode: Mode::Emulated, bytes: simulation::sign(&report)? };
        self.0(&mut proof);
        Ok(proof)
    }
}

const HONEST: Emulated = Emulated(|_| {});

fn chain(platform: &dyn Platform, ownership: Ownership) -> [Vec<u8>; 2] {
    let authority = Authority::new(platform).unwrap();
    let leaf = authority.issue(platform, &["localhost".into()], ownership, [9; 32], None).unwrap();
    [leaf.certificate, authority.certificate().to_vec()]
}

fn verify(expected: &Expectations, chain: &[Vec<u8>]) -> Result<Verified, Refusal> {
    expected.verify(&Presented::parse(chain)?, None, UNIX_EPOCH)
}

fn lenient() -> Expectations {
    Expectations::new().allow_simulation()
}

#[test]
fn simulated_evidence_needs_leave() {
    for platform in [&Native as &dyn Platform, &HONEST] {
        let chain = chain(platform, Ownership::Owned);
        let pinned = Expectations::new().signer(SIGNER).ca_fingerprint(sha256(&chain[1]));
        assert_eq!(verify(&pinned, &chain).unwrap_err(), Refusal::Simulated(platform.mode()));

        let verified = verify(&lenient(), &chain).unwrap();
        assert_eq!((verified.mode(), verified.tcb()), (platform.mode(), None));
        assert_eq!(verified.claims().policy_hash, [9; 32]);
        assert_eq!(verified.ca_certificate(), chain[1]);
    }
}

#[test]
fn whatever_is_given_is_still_checked() {
    let (emulated, other) = (chain(&HONEST, Ownership::Owned), [7; 32]);
    let ca = sha256(&emulated[1]);
    let exact = lenient().signer(SIGNER).measurement(IMAGE).min_svn(3).ca_fingerprint(ca);
    assert!(verify(&exact, &emulated).is_ok());
    let native = chain(&Native, Ownership::Owned);
    for (expected, refusal) in [
        (lenient().signer(other), Refusal::Signer { expected: other, found: SIGNER }),
        (lenient().measurement(other), Refusal::Measurement { expected: other, found: IMAGE }),
        (lenient().product(2), Refusal::Product { expected: 2, found: 1 }),
        (lenient().min_svn(4), Refusal::Svn { minimum: 4, found: 3 }),
    ] {
        assert_eq!(verify(&expected, &emulated).unwrap_err(), refusal);
        assert_eq!(verify(&expected, &native).unwrap_err(), Refusal::NotMeasured);
    }
    let refusal = verify(&lenient().ca_fingerprint(other), &emulated).unwrap_err();
    assert_eq!(refusal, Refusal::Ca { expected: other, found: ca });
}

#[test]
fn an_owner_is_expected_unless_told_otherwise() {
    for ownership in [Ownership::Development, Ownership::Awaited] {
        let chain = chain(&Native, ownership);
        assert_eq!(verify(&lenient(), &chain).unwrap_err(), Refusal::Unowned(ownership));
        for expected in [lenient().allow_unowned(), lenient().before_init()] {
            assert_eq!(verify(&expected, &chain).unwrap().claims().ownership, ownership);
        }
    }
}

#[test]
fn a_proof_that_is_altered_copied_or_mislabelled_is_refused() {
    let refusal = |change| verify(&lenient(), &chain(&Emulated(change), Ownership::Owned));
    let unsigned = Refusal::Unbound("the simulation root did not sign the proof");
    assert_eq!(refusal(|proof| proof.bytes[128] ^= 1).unwrap_err(), unsigned);
    assert_eq!(refusal(|proof| proof.bytes.clear()).unwrap_err(), unsigned);
    assert_eq!(
        refusal(|proof| *proof = HONEST.prove(&[1; 64]).unwrap()).unwrap_err(),
        Refusal::Unbound("the proof was made for other claims")
    );
    assert!(matches!(refusal(|proof| proof.mode = Mode::Sgx), Err(Refusal::Quote(_))));
}

#[test]
fn evidence_holds_only_with_its_own_key_and_ca() {
    let [leaf, ca] = chain(&Native, Ownership::Owned);
    let [other_leaf, other_ca] = chain(&Native, Ownership::Owned);
    let cause = |chain: &[&Vec<u8>]| Presented::parse(chain).unwrap_err().to_string();
    assert!(cause(&[&leaf, &other_ca]).contains("another CA"));
    assert!(cause(&[&leaf]).contains("one leaf and one CA"));
    assert!(cause(&[&ca, &ca]).contains("no evidence"));

    let find = |der: &[u8], bytes: &[u8]| der.windows(bytes.len()).position(|at| at == bytes);
    let mut rekeyed = leaf.clone();
    let point = find(&leaf, &[0x03, 0x42, 0x00, 0x04]).unwrap() + 4;
    rekeyed[point] ^= 1;
    assert!(cause(&[&rekeyed, &ca]).contains("another key"));

    let mut impostor = other_leaf;
    let named = find(&impostor, &sha256(&other_ca)).unwrap();
    impostor[named..named + 32].copy_from_slice(&sha256(&ca));
    assert!(cause(&[&impostor, &ca]).contains("did not sign"));
}

#[test]
fn a_cut_or_changed_certificate_is_refused() {
    let honest = chain(&Native, Ownership::Owned);
    for which in 0..2 {
        for offset in 0..honest[which].len() {
            let mut cut = honest.clone();
            cut[which].truncate(offset);
            assert!(verify(&lenient(), &cut).is_err(), "certificate {which}, {offset} bytes");
            let mut changed = honest.clone();
            changed[which][offset] ^= 0x10;
            // The label of the leaf's signature is the one part that nothing signs or reads.
            let is_label = which == 0 && offset + 90 > honest[0].len();
            assert!(is_label || verify(&lenient(), &changed).is_err(), "{which}, byte {offset}");
        }
    }
}

#[test]
fn a_resumed_authority_signs_claims_of_durability_under_its_old_certificate() {
    let first = Authority::new(&Native).unwrap();
    let key = first.private_key().unwrap();
    let resumed = Authority::resume(first.store_id(), first.certificate(), &key).unwrap();
    for (fsync, witness, gaps) in [
        (Fsync::Always, WitnessKind::Etcd, 0),
        (Fsync::Always, WitnessKind::File, 1),
        (Fsync::EverySec, WitnessKind::Etcd, 1),
        (Fsync::No, WitnessKind::File, 2),
    ] {
        let durability = Durability { fsync, witness, strict_reads: gaps == 0 };
        let leaf =
            resumed.issue(&Native, &[], Ownership::Owned, [9; 32], Some(durability)).unwrap();
        let verified =
            verify(&lenient(), &[leaf.certificate, first.certificate().to_vec()]).unwrap();
        assert_eq!(verified.claims().durability, Some(durability));
        assert_eq!(durability.gaps().count(), gaps);
    }
}
