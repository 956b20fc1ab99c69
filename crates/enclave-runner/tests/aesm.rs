//! The way to a quote, against a stand-in for Intel's AESM service on a socket of the test's own.

use std::io::{Read, Write};
use std::os::unix::net::UnixListener;
use std::thread;

use aesm_client::AesmClient;
use aesm_client::unix::AesmClientExt;
use sealkv_enclave_runner::enclave::{Quoter, aesm::Aesm};

const REPORT: [u8; 432] = [9; 432];

fn varint(number: usize) -> Vec<u8> {
    match number {
        0..0x80 => vec![number as u8],
        _ => [vec![number as u8 | 0x80], varint(number >> 7)].concat(),
    }
}

fn number(field: usize, value: usize) -> Vec<u8> {
    [varint(field << 3), varint(value)].concat()
}

fn bytes(field: usize, value: &[u8]) -> Vec<u8> {
    [&varint(field << 3 | 2), &varint(value.len()), value].concat()
}

fn key_id(algorithm: u8) -> [u8; 256] {
    std::array::from_fn(|index| if index == 154 { algorithm } else { 0 })
}

/// The fields are those of `aesm_proto.proto`. It offers an EPID key first, as the real one may.
fn answer(request: &[u8]) -> Vec<u8> {
    let holds = |part: &[u8]| request.windows(part.len()).any(|window| window == part);
    let kind = (1..32).find(|kind| request.starts_with(&varint(kind << 3 | 2))).unwrap();
    let fields = match kind {
        21 => number(2, 2),
        22 => bytes(2, [key_id(0), key_id(2)].as_flattened()),
        15 if holds(&key_id(2)) => [bytes(2, &[7; 512]), number(3, 32)].concat(),
        16 if holds(&key_id(2)) => number(2, 5),
        17 if holds(&key_id(2)) && holds(&REPORT) => {
            [bytes(2, b"quote"), bytes(3, &[0; 960])].concat()
        }
        _ => return bytes(kind, &number(1, 1)),
    };
    bytes(kind, &[number(1, 0), fields].concat())
}

#[test]
fn a_report_is_quoted_with_the_ecdsa_key_and_a_failure_names_what_to_install() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("aesm.socket");
    let mut aesm = Aesm(AesmClient::with_path(&path));
    assert!(aesm.target().unwrap_err().to_string().contains("sgx-aesm-service"));

    let listener = UnixListener::bind(path).unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let mut len = [0; 4];
            stream.read_exact(&mut len).unwrap();
            let mut request = vec![0; u32::from_le_bytes(len) as usize];
            stream.read_exact(&mut request).unwrap();
            let answer = answer(&request);
            stream
                .write_all(&[&(answer.len() as u32).to_le_bytes()[..], &answer].concat())
                .unwrap();
        }
    });
    assert_eq!(aesm.target().unwrap(), [7; 512]);
    assert_eq!(aesm.quote(&REPORT).unwrap(), b"quote");
    assert!(aesm.quote(&[1; 432]).unwrap_err().to_string().contains("made no quote"));
}
