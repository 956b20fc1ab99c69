//! The reply writer and the reply reader.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sealkv_resp::{MAX_DEPTH, Protocol, Reply, ReplyError, ReplyReader, Writer};

fn read(wire: &[u8], piece: usize) -> Result<Vec<Reply>, ReplyError> {
    let (mut reader, mut replies) = (ReplyReader::default(), Vec::new());
    for piece in wire.chunks(piece) {
        reader.feed(piece);
        while let Some(reply) = reader.next_reply()? {
            replies.push(reply);
        }
    }
    Ok(replies)
}

fn write(writer: &mut Writer<Vec<u8>>, reply: &Reply) {
    match reply {
        Reply::Integer(value) => writer.integer(*value),
        Reply::Bulk(bytes) => writer.bulk(bytes),
        Reply::Verbatim(text) => writer.verbatim(text),
        Reply::Null => writer.null(),
        Reply::Array(elements) => {
            writer.array(elements.len());
            elements.iter().for_each(|element| write(writer, element));
        }
        Reply::Map(pairs) => {
            writer.map(pairs.len());
            pairs.iter().flat_map(|(key, value)| [key, value]).for_each(|each| write(writer, each));
        }
        other => unreachable!("{other:?} is not generated"),
    }
}

#[test]
fn each_version_has_its_own_spelling() {
    let written = |protocol| {
        let mut writer = Writer { sink: Vec::new(), protocol };
        writer.map(1);
        writer.verbatim("a");
        writer.set(1);
        writer.null();
        writer.sink
    };
    assert_eq!(written(Protocol::Resp2), b"*2\r\n$1\r\na\r\n*1\r\n$-1\r\n");
    assert_eq!(written(Protocol::Resp3), b"%1\r\n=5\r\ntxt:a\r\n~1\r\n_\r\n");
}

#[test]
fn line_breaks_in_text_cannot_forge_a_frame() {
    let mut writer = Writer { sink: Vec::new(), protocol: Protocol::Resp2 };
    writer.error("ERR a\r\n+OK");
    writer.simple("\n");
    assert_eq!(writer.sink, b"-ERR a  +OK\r\n+ \r\n");
}

#[test]
fn every_resp3_type_is_read_and_attributes_are_dropped() {
    let wire = b"#t\r\n,-inf\r\n(-12\r\n!3\r\nERR\r\n*-1\r\n>1\r\n|1\r\n+a\r\n:1\r\n~0\r\n";
    let expected = [
        Reply::Boolean(true),
        Reply::Double("-inf".into()),
        Reply::BigNumber("-12".into()),
        Reply::Error(b"ERR".to_vec()),
        Reply::Null,
        Reply::Push(vec![Reply::Set(vec![])]),
    ];
    assert_eq!(read(wire, 1).unwrap(), expected);
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth| format!("{}:1\r\n", "*1\r\n".repeat(depth)).into_bytes();
    assert_eq!(read(&nested(MAX_DEPTH), 7).unwrap().len(), 1);
    assert_eq!(read(&nested(MAX_DEPTH + 1), 7), Err(ReplyError::TooDeep));
}

#[test]
fn declared_lengths_reserve_nothing() {
    assert_eq!(read(b"%9223372036854775807\r\n$9223372036854775807\r\n", 64), Ok(vec![]));
}

#[test]
fn other_protocols_are_refused() {
    assert_eq!(read(b"HTTP/1.1", 64), Err(ReplyError::UnknownType(b'H')));
    assert_eq!(read(&[b'+'; 70_000], 64), Err(ReplyError::LineTooLong));
    for wire in [&b"+OK\n"[..], b":x\r\n", b"$1\r\nabc", b"$-2\r\n", b"=1\r\na\r\n", b"#x\r\n"] {
        assert_eq!(read(wire, 64), Err(ReplyError::Malformed));
    }
}

fn any_reply() -> impl Strategy<Value = Reply> {
    let leaf = prop_oneof![
        Just(Reply::Null),
        any::<i64>().prop_map(Reply::Integer),
        vec(any::<u8>(), 0..150).prop_map(Reply::Bulk),
        vec(any::<u8>(), 0..9).prop_map(Reply::Verbatim),
    ];
    leaf.prop_recursive(4, 32, 4, |inner| {
        prop_oneof![
            vec(inner.clone(), 0..4).prop_map(Reply::Array),
            vec((inner.clone(), inner), 0..3).prop_map(Reply::Map),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn written_replies_read_back_under_any_split(
        replies in vec(any_reply(), 0..4),
        piece in 1..50usize,
    ) {
        let mut writer = Writer { sink: Vec::new(), protocol: Protocol::Resp3 };
        replies.iter().for_each(|reply| write(&mut writer, reply));
        prop_assert_eq!(read(&writer.sink, piece), Ok(replies));
    }
}
