//! The request parser never panics, and its outcome does not depend on how the bytes are split.

#![no_main]

use sealkv_resp::{Arguments, Parsed, ProtocolError, RequestParser, write_request};

/// The requests in `wire`, written anew as arrays, and the error that ends them.
fn parse(wire: &[u8], piece: usize) -> (Vec<u8>, Option<ProtocolError>) {
    let (mut parser, mut rewritten) = (RequestParser::default(), Vec::new());
    let (mut start, mut end, mut room) = (0, 0, (2, 4));
    loop {
        let mut text = vec![0; room.1];
        let mut arguments = Arguments::new(Vec::with_capacity(room.0), &mut text);
        match parser.parse(&wire[start..end], &mut arguments) {
            Ok(Parsed::Request { len }) => {
                write_request(&mut rewritten, arguments.as_slice());
                (start, room) = (start + len, (2, 4));
            }
            Ok(Parsed::NeedsRoom { len, arguments }) => room = (arguments, len),
            Ok(Parsed::Incomplete) if end == wire.len() => return (rewritten, None),
            Ok(Parsed::Incomplete) => end = wire.len().min(end + piece),
            Err(error) => return (rewritten, Some(error)),
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [piece, wire @ ..] = data else { return };
    let whole = parse(wire, wire.len());
    assert_eq!(parse(wire, usize::from(*piece % 16) + 1), whole);
    assert_eq!(parse(&whole.0, whole.0.len()), (whole.0, None));
});
