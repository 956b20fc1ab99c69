//! The parser of memcached's requests never panics, and its outcome does not depend on how the
//! bytes are split.

#![no_main]

use sealkv_resp::{Arguments, Parsed, ProtocolError, RequestParser};

fn read(wire: &[u8], piece: usize) -> Result<Vec<Vec<&[u8]>>, ProtocolError> {
    let (mut parser, mut requests, mut start, mut end) = (RequestParser::default(), Vec::new(), 0, 0_usize);
    loop {
        let mut arguments = Arguments::new(Vec::with_capacity(wire.len()), &mut []);
        match parser.parse_memcached(&wire[start..end], &mut arguments)? {
            Parsed::Request { len } => {
                start += len;
                requests.push(arguments.into_list());
            }
            _ if end == wire.len() => return Ok(requests),
            _ => end = end.saturating_add(piece).min(wire.len()),
        }
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [piece, wire @ ..] = data else { return };
    assert_eq!(read(wire, usize::from(*piece % 16) + 1), read(wire, usize::MAX));
});
