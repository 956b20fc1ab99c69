//! Nothing is sent to a store before it has proved itself, on any connection.

use sealkv_attest::Native;
use sealkv_client::{ErrorKind, Expectations, Mode, Refusal};

use crate::mock::{Act, Mock, Store, say, wait_until};

#[test]
fn a_refused_store_hears_no_password() {
    let store = Store::new(&Native);
    let mock = Mock::start(vec![store.clone()], |_| say("+OK"));
    let connect = |expected| mock.builder().attest(expected).login("app", "pw").connect_blocking();
    let error = connect(Expectations::new().ca_fingerprint(store.ca)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Attestation);
    assert_eq!(error.refusal(), Some(&Refusal::Simulated(Mode::Native)));

    let client = connect(Expectations::new().ca_fingerprint(store.ca).allow_simulation()).unwrap();
    assert_eq!(client.attestation().unwrap().claims().ca_fingerprint, store.ca);
    assert_eq!(mock.heard(), ["1: AUTH app pw"]);
}

#[test]
fn another_store_on_the_same_port_is_refused_at_reconnection() {
    let (ours, theirs) = (Store::new(&Native), Store::new(&Native));
    let refusal = Refusal::Ca { expected: ours.ca, found: theirs.ca };
    let expected = Expectations::new().ca_fingerprint(ours.ca).allow_simulation();
    let mock = Mock::start(vec![ours.clone(), theirs, ours], |_| Act::SayAndClose("+OK\r\n"));
    let client = mock.builder().attest(expected).connect_blocking().unwrap();
    client.set("key", "first").unwrap();
    wait_until(|| !client.is_connected());
    assert_eq!(client.set("key", "second").unwrap_err().refusal(), Some(&refusal));
    client.set("key", "third").unwrap();
    assert_eq!(mock.heard(), ["0: SET key first", "2: SET key third"]);
}

#[test]
fn a_copied_certificate_is_no_use_without_its_key() {
    let mock = Mock::start(vec![Store::with_key(&Native, |_, other| other)], |_| say("+OK"));
    let builder = mock.builder().attest(Expectations::new().allow_simulation()).login("app", "pw");
    let error = builder.connect_blocking().unwrap_err();
    assert!(error.to_string().contains("BadSignature"), "{error}");
    assert!(mock.heard().is_empty());
}
