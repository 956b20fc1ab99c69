//! The reply reader never panics, and its outcome does not depend on how the bytes are split.

#![no_main]

use sealkv_resp::{Reply, ReplyError, ReplyReader};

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

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [piece, wire @ ..] = data else { return };
    assert_eq!(read(wire, usize::from(*piece % 16) + 1), read(wire, usize::MAX));
});
