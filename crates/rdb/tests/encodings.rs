//! Encodings that neither Valkey 9 writes nor the public files hold.

use sealkv_rdb::file::Reader;
use sealkv_rdb::{Error, Piece};

/// The pieces of a value with this code, in words.
fn read(code: u8, value: &[&[u8]]) -> Result<Vec<String>, Error> {
    let file =
        [&b"REDIS0014"[..], &[code, 1, b'k'], &value.concat(), b"\xff\0\0\0\0\0\0\0\0"].concat();
    let (mut bytes, mut unlimited, mut pieces) = (&file[..], |_| true, Vec::new());
    let mut reader = Reader::new(&mut bytes, file.len() as u64, &mut unlimited)?;
    reader.record()?;
    reader.value(&mut |piece| {
        pieces.push(match piece {
            Piece::Element(bytes) => bytes.len().to_string(),
            Piece::Scored(_, score) => score.to_string(),
            Piece::Field(name, _, expiry) => format!("{} {expiry:?}", name.escape_ascii()),
            Piece::Counters(counters) => format!("{} {}", counters.last_id, counters.entries_added),
            Piece::Group { entries_read, .. } => format!("group {entries_read:?}"),
            Piece::Consumer { name, active, .. } => format!("{} {active:?}", name.escape_ascii()),
            Piece::Pending { id, deliveries, .. } => format!("{id} {deliveries}"),
            Piece::Foreign(_) => "foreign".into(),
            Piece::String(_) | Piece::Entry(..) => unreachable!(),
        });
        Ok::<(), Error>(())
    })?;
    reader.record().map(|_| pieces)
}

const ID: &[u8] = b"\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\x02";
const TIME: &[u8] = b"\x09\0\0\0\0\0\0\0";

#[test]
fn scores_from_before_redis_4_are_text() {
    assert_eq!(read(3, &[b"\x03\x01a\x041e-1\x01b\xfe\x01c\xff"]).unwrap(), ["0.1", "inf", "-inf"]);
    assert_eq!(
        read(3, &[b"\x01\x01a\xfd"]).unwrap_err().to_string(),
        "at offset 15: it is damaged: a score is not a number"
    );
}

#[test]
fn a_small_hash_of_redis_7_4_has_an_expiry_behind_each_value() {
    let listpack = b"\x17\x17\0\0\0\x06\0\x81a\x02\x81v\x02\x09\x01\x81b\x02\x81v\x02\x00\x01\xff";
    assert_eq!(read(25, &[TIME, listpack]).unwrap(), ["a Some(9)", "b None"]);
}

#[test]
fn both_framings_of_an_element_of_16_383_bytes_are_read() {
    for framing in [&b"\x7f\xff"[..], b"\x00\xff\xff"] {
        let len = (6 + 16_383 + framing.len() + 3) as u32;
        let start =
            [&[0x80][..], &len.to_be_bytes(), &len.to_le_bytes(), b"\x02\0\xf0\xfa\x3f\0\0"]
                .concat();
        assert_eq!(
            read(20, &[&start, &[b'e'; 16_378], framing, b"\x07\x01\xff"]).unwrap(),
            ["16378", "1"]
        );
    }
}

#[test]
fn a_stream_of_redis_5_has_fewer_counters() {
    let stream =
        [b"\0\0\x01\x02\x01\x01g\x01\x02\x01", ID, TIME, b"\x03\x01\x03ann", TIME, b"\x01", ID];
    assert_eq!(read(15, &stream).unwrap(), ["1-2 0", "group None", "ann Some(9)", "1-2 3"]);
}

#[test]
fn what_redis_8_8_adds_to_a_stream_is_named() {
    let group = [b"\0\0\x01\x02\0\0\0\0\x04\x01\x01g\x01\x02\x04\x01", ID, TIME, b"\x03\0\x01", ID];
    let producers = b"\x40\x64\x40\x64\x01\x01p\x01\x01i\x01\x02\x01\0";
    assert_eq!(
        read(27, &[&group.concat(), producers]).unwrap(),
        ["1-2 4", "group Some(4)", "foreign", "XNACK None", "1-2 3", "foreign"]
    );
}
