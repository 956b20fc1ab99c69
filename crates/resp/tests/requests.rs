//! The request parser, on literal bytes and on every way to split them.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use sealkv_resp::{
    Arguments, Decimal, MAX_ARGUMENTS, MAX_INLINE_LEN, Parsed, ProtocolError, RequestParser,
    parse_integer, split_inline, write_request,
};

type Outcome = (Vec<Vec<Vec<u8>>>, Option<ProtocolError>);

/// The requests in `wire` and the error that ends them, when it arrives `piece` bytes at a time.
/// Each request is first offered room for only `room` arguments.
fn parse_in_pieces(wire: &[u8], piece: usize, room: usize) -> Outcome {
    let (mut parser, mut requests) = (RequestParser::default(), Vec::new());
    let (mut start, mut end, mut wanted) = (0, 0, (room, 0));
    loop {
        let mut text = vec![0; wanted.1];
        let mut arguments = Arguments::new(Vec::with_capacity(wanted.0), &mut text);
        match parser.parse(&wire[start..end], &mut arguments) {
            Ok(Parsed::Request { len }) => {
                requests.push(arguments.as_slice().iter().map(|word| word.to_vec()).collect());
                (start, wanted) = (start + len, (room, 0));
                continue;
            }
            Ok(Parsed::NeedsRoom { len, arguments }) => wanted = (arguments, len),
            Ok(Parsed::Incomplete) if end == wire.len() => return (requests, None),
            Ok(Parsed::Incomplete) => end = wire.len().min(end.saturating_add(piece)),
            Err(error) => return (requests, Some(error)),
        }
        assert!(arguments.as_slice().is_empty(), "only a whole request appends arguments");
    }
}

fn parse(wire: &[u8]) -> Outcome {
    parse_in_pieces(wire, usize::MAX, 8)
}

#[test]
fn arrays_and_inline_lines_mix_in_a_pipeline() {
    let (requests, error) = parse(b"*2\r\n$3\r\nGET\r\n$2\r\n\r\n\r\nECHO 'a b'\n*1\r\n$4\r\nPI");
    assert_eq!(requests, [[&b"GET"[..], b"\r\n"], [b"ECHO", b"a b"]]);
    assert_eq!(error, None);
}

#[test]
fn blank_lines_and_empty_arrays_have_no_arguments() {
    assert_eq!(parse(b"\r\n \n*0\r\n*-5\r\n"), (vec![vec![]; 4], None));
}

#[test]
fn bad_frames_are_refused_without_waiting_for_more() {
    let cases: [(&[u8], &str); 14] = [
        (b"*x", "invalid multibulk length"),
        (b"*01\r\n", "invalid multibulk length"),
        (b"*-0\r\n", "invalid multibulk length"),
        (b"*1\n", "invalid multibulk length"),
        (b"*1048577\r\n", "invalid multibulk length"),
        (b"*111111111111111111111", "invalid multibulk length"),
        (b"*1\r\n*", "expected '$', got '*'"),
        (b"*1\r\n$-1\r\n", "invalid bulk length"),
        (b"*1\r\n$\r\n", "invalid bulk length"),
        (b"*1\r\n$67108865\r\n", "invalid bulk length"),
        (b"*1\r\n$4\r\nPINGxx", "invalid CRLF in request"),
        (b"*1\rx", "invalid CRLF in request"),
        (b"ECHO \"a\r\n", "unbalanced quotes in request"),
        (&[b'a'; MAX_INLINE_LEN + 1], "too big inline request"),
    ];
    for (wire, cause) in cases {
        let error = parse(wire).1.map(|error| error.to_string());
        assert_eq!(error, Some(format!("Protocol error: {cause}")));
    }
}

#[test]
fn frames_at_the_limits_are_taken() {
    assert_eq!(parse(b"*1048576\r\n$67108864\r\n"), (vec![], None));
    let line = [&[b'a'; MAX_INLINE_LEN][..], b"\n"].concat();
    assert_eq!(parse(&line).0, [[&line[..MAX_INLINE_LEN]]]);
}

/// Starting over with each piece would take about 10^12 steps here.
#[test]
fn largest_request_in_tiny_pieces_finishes() {
    let mut wire = Vec::new();
    write_request(&mut wire, &vec!["k"; MAX_ARGUMENTS]);
    assert_eq!(parse_in_pieces(&wire, 5, 0).0[0].len(), MAX_ARGUMENTS);
}

#[test]
fn inline_quoting_follows_valkey() {
    let cases: [(&[u8], &[&[u8]]); 7] = [
        (br#" a  "b c" '' "#, &[b"a", b"b c", b""]),
        (br#""\x41\xZ\n\q\a\b\"""#, &[b"AxZ\nq\x07\x08\""]),
        (br"'a\'b\n'", &[br"a'b\n"]),
        (br#"a"b c"d"#, &[b"ab cd"]),
        (b"\x0ba\x0bb\rc", &[b"a\x0bb", b"c"]),
        (br"a\n", &[br"a\n"]),
        (br"'c:\'", &[br"c:\"]),
    ];
    for (line, words) in cases {
        assert_eq!(split_inline(line).unwrap(), words);
    }
    assert_eq!(split_inline(br#""a\"#), Err(ProtocolError::UnbalancedQuotes));
}

#[test]
fn integers_have_one_spelling() {
    for text in ["", "-", "+1", "01", "-0", " 1", "1 ", "1.0", "9223372036854775808"] {
        assert_eq!(parse_integer(text.as_bytes()), None, "{text:?}");
    }
    for value in [0, -1, i64::MIN, i64::MAX] {
        assert_eq!(parse_integer(Decimal::from(value).as_bytes()), Some(value));
    }
    assert_eq!(Decimal::from(u64::MAX).as_bytes(), b"18446744073709551615");
}

fn nearly_valid_wire() -> impl Strategy<Value = Vec<u8>> {
    let pieces = [
        "*1\r\n$1\r\na\r\n",
        "*2\r\n",
        "$1\r\nb\r\n",
        "$0\r\n\r\n",
        "GET k\r\n",
        "*",
        "$",
        "1",
        "-",
        "\r",
        "\n",
        "\"",
        "'",
        "\\",
        " ",
        "x41",
    ];
    vec(proptest::sample::select(pieces.to_vec()), 0..24).prop_map(|all| all.concat().into_bytes())
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn written_requests_parse_back(
        requests in vec(vec(vec(any::<u8>(), 0..120), 0..12), 0..4),
        piece in 1..200usize,
    ) {
        let mut wire = Vec::new();
        requests.iter().for_each(|request| write_request(&mut wire, request));
        prop_assert_eq!(parse_in_pieces(&wire, piece, 4), (requests, None));
    }

    #[test]
    fn any_split_gives_the_same_outcome(
        wire in nearly_valid_wire(),
        piece in 1..9usize,
        room in 0..4usize,
    ) {
        prop_assert_eq!(parse_in_pieces(&wire, piece, room), parse(&wire));
    }
}
