//! A real quote, from the samples of `dcap-qvl`, and the rules that hold only on hardware.

use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime, UNIX_EPOCH};
use std::{fs, io};

use crate::verify::{Collateral, Expectations, Identity, Refusal, Tcb, TcbStatus};
use crate::{Claims, DEVELOPMENT_SIGNER, Digest, Mode, Ownership, Proof};

const DAY: Duration = Duration::from_secs(86_400);
const STATUS: TcbStatus = TcbStatus::ConfigurationAndSwHardeningNeeded;
const ADVISORIES: [&str; 2] = ["INTEL-SA-00289", "INTEL-SA-00615"];
const SIGNER: &str = "815f42f11cf64430c30bab7816ba596a1da0130c3b028b673133a66cf9a3e0e6";
const IMAGE: &str = "33d8736db756ed4997e04ba358d27833188f1932ff7b1d156904d3f560452fbb";

fn digest(text: &str) -> Digest {
    hex::decode(text).unwrap().try_into().unwrap()
}

#[derive(Clone)]
struct Sample {
    quote: Vec<u8>,
    collateral: String,
    data: [u8; 64],
    now: SystemTime,
}

impl Sample {
    fn load() -> Option<Self> {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data/dcap");
        let Ok(quote) = fs::read(folder.join("sgx_quote")) else {
            // The test harness would hide `eprintln!`.
            io::stderr().write_all(b"skipped: no quote in ../shared/data/dcap\n").unwrap();
            return None;
        };
        let collateral = fs::read_to_string(folder.join("sgx_quote_collateral.json")).unwrap();
        let mut data = [0; 64];
        data[..13].copy_from_slice(b"Hello, world!");
        let first_of_july_2025 = UNIX_EPOCH + Duration::from_secs(1_751_328_000);
        Some(Self { quote, collateral, data, now: first_of_july_2025 })
    }

    fn check(&self, expected: &Expectations) -> Result<(Identity, Option<Tcb>), Refusal> {
        let proof = Proof { mode: Mode::Sgx, bytes: self.quote.clone() };
        let collateral = Collateral::from_json(&self.collateral)?;
        expected.check_proof(&proof, &self.data, Some(&collateral), self.now)
    }
}

fn platform() -> Expectations {
    let expected = Expectations::new().allow_tcb_status(STATUS);
    ADVISORIES.into_iter().fold(expected, Expectations::allow_advisory)
}

fn fitting() -> Expectations {
    platform().signer(digest(SIGNER)).product(0)
}

#[test]
fn a_real_quote_verifies() {
    let Some(sample) = Sample::load() else { return };
    let (identity, tcb) = sample.check(&fitting().measurement(digest(IMAGE))).unwrap();
    let (signer, measurement) = (digest(SIGNER), digest(IMAGE));
    assert_eq!(identity, Identity { signer, measurement, product: 0, svn: 0, debug: false });
    assert_eq!(tcb, Some(Tcb { status: STATUS, advisories: ADVISORIES.map(Into::into).into() }));

    let body = crate::verify::report::Report::read(sample.quote[48..432].try_into().unwrap());
    assert_eq!((body.identity, body.data), (identity, sample.data));
}

#[test]
fn another_enclave_is_refused() {
    let Some(sample) = Sample::load() else { return };
    let (signer, image, other) = (digest(SIGNER), digest(IMAGE), [7; 32]);
    for (expected, refusal) in [
        (fitting().signer(other), Refusal::Signer { expected: other, found: signer }),
        (fitting().measurement(other), Refusal::Measurement { expected: other, found: image }),
        (platform().signer(signer), Refusal::Product { expected: 1, found: 0 }),
        (fitting().min_svn(1), Refusal::Svn { minimum: 1, found: 0 }),
        (platform().product(0).measurement(image), Refusal::SignerNotPinned),
        (platform().product(0).allow_simulation(), Refusal::SignerNotPinned),
    ] {
        assert_eq!(sample.check(&expected), Err(refusal));
    }
}

#[test]
fn a_status_and_each_advisory_must_be_allowed() {
    let Some(sample) = Sample::load() else { return };
    let strict = Expectations::new().signer(digest(SIGNER)).product(0);
    let message = sample.check(&strict).unwrap_err().to_string();
    let flags = "--allow-tcb-status ConfigurationAndSWHardeningNeeded \
                 --allow-advisory INTEL-SA-00289,INTEL-SA-00615";
    assert!(message.ends_with(flags), "{message}");

    let one = strict.allow_advisory("intel-sa-00289");
    assert_eq!(
        sample.check(&one.clone().allow_tcb_status(STATUS)),
        Err(Refusal::Tcb { status: None, advisories: vec![ADVISORIES[1].into()] })
    );
    let milder = "sw-hardening-needed".parse().unwrap();
    assert_eq!(
        sample.check(&one.allow_advisory(ADVISORIES[1]).allow_tcb_status(milder)),
        Err(Refusal::Tcb { status: Some(STATUS), advisories: vec![] })
    );
    assert!("Revoked".parse::<TcbStatus>().is_err());
}

#[test]
fn collateral_holds_only_for_its_period() {
    let Some(sample) = Sample::load() else { return };
    for now in [sample.now + 19 * DAY, sample.now + 4000 * DAY, sample.now - 13 * DAY, UNIX_EPOCH] {
        let outcome = Sample { now, ..sample.clone() }.check(&fitting());
        assert!(matches!(outcome, Err(Refusal::CollateralExpired(_))), "{outcome:?}");
    }
    assert!(Sample { now: sample.now + 17 * DAY, ..sample }.check(&fitting()).is_ok());
}

#[test]
fn an_altered_quote_is_refused() {
    let Some(sample) = Sample::load() else { return };
    // The header, the report, both signatures, the attestation key and the quoting enclave's report.
    for offset in (0..1012).step_by(7) {
        let mut altered = sample.clone();
        altered.quote[offset] ^= 2;
        let outcome = altered.check(&fitting());
        assert!(matches!(outcome, Err(Refusal::Quote(_))), "byte {offset}: {outcome:?}");
    }
    for len in (0..sample.quote.len()).step_by(97) {
        let cut = Sample { quote: sample.quote[..len].to_vec(), ..sample.clone() };
        assert!(matches!(cut.check(&fitting()), Err(Refusal::Quote(_))), "{len} bytes");
    }
}

#[test]
fn altered_collateral_is_refused() {
    let Some(sample) = Sample::load() else { return };
    for (from, to) in
        [("ConfigurationAndSWHardeningNeeded", "UpToDate"), ("2025-07-19", "2035-07-19")]
    {
        let altered = Sample { collateral: sample.collateral.replace(from, to), ..sample.clone() };
        let outcome = altered.check(&fitting());
        assert!(matches!(&outcome, Err(Refusal::Quote(cause)) if cause.contains("Signature")));
    }
    let empty = Sample { collateral: "{}".into(), ..sample };
    assert!(matches!(empty.check(&fitting()), Err(Refusal::CollateralUnreadable(_))));
}

#[test]
fn a_quote_vouches_only_for_its_own_data() {
    let Some(mut sample) = Sample::load() else { return };
    sample.data[63] = 1;
    assert!(matches!(sample.check(&fitting()), Err(Refusal::Unbound(_))));
}

#[test]
fn a_debug_enclave_needs_leave_and_the_development_signer_never_gets_it() {
    let found = Identity { signer: [7; 32], measurement: [8; 32], product: 1, svn: 0, debug: true };
    let expected = Expectations::new().signer(found.signer).allow_simulation();
    assert_eq!(expected.check_identity(&found, Mode::Sgx), Err(Refusal::Debug));
    let expected = expected.allow_debug();
    assert_eq!(expected.check_identity(&found, Mode::Sgx), Ok(()));

    let found = Identity { signer: DEVELOPMENT_SIGNER, debug: false, ..found };
    let expected = expected.signer(DEVELOPMENT_SIGNER);
    assert_eq!(expected.check_identity(&found, Mode::Sgx), Err(Refusal::DevelopmentSigner));
    assert_eq!(expected.check_identity(&found, Mode::Emulated), Ok(()));
}

#[test]
fn on_hardware_only_init_does_without_a_pinned_ca() {
    let check = |expected: Expectations, ownership| {
        let (store_id, ca_fingerprint, zeros) = ([0; 16], [7; 32], [0; 32]);
        let claims = Claims {
            ownership,
            store_id,
            ca_fingerprint,
            key_hash: zeros,
            policy_hash: zeros,
            durability: None,
        };
        expected.check_claims(&claims, Mode::Sgx)
    };
    let new = Expectations::new;
    assert_eq!(check(new().allow_simulation(), Ownership::Owned), Err(Refusal::CaNotPinned));
    assert_eq!(check(new().allow_unowned(), Ownership::Awaited), Err(Refusal::CaNotPinned));
    assert_eq!(check(new().ca_fingerprint([7; 32]), Ownership::Owned), Ok(()));
    assert_eq!(check(new().before_init(), Ownership::Awaited), Ok(()));
    assert_eq!(check(new().before_init(), Ownership::Owned), Err(Refusal::AlreadyOwned));
}
