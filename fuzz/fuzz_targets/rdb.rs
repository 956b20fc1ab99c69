//! The RDB reader never panics, asks for no more memory than its input could fill, and gives only
//! pieces that keep their promises. Any RDB files make a corpus.

#![no_main]

use sealkv_rdb::file::Reader;
use sealkv_rdb::{Error, Piece, StreamId};

fn read(mut bytes: &[u8]) -> Result<(), Error> {
    let (len, most) = (bytes.len() as u64, 88 * (bytes.len() + 1));
    let mut room = |more| {
        assert!(more <= most);
        true
    };
    let mut reader = Reader::new(&mut bytes, len, &mut room)?;
    while reader.record()?.is_some() {
        let mut last = StreamId(0, 0);
        reader.value(&mut |piece| {
            match piece {
                Piece::Scored(_, score) => assert!(!score.is_nan()),
                Piece::Entry(id, fields) => {
                    assert!(id > last && fields.len() > 0 && fields.len() == fields.count());
                    last = id;
                }
                Piece::Counters(counters) => assert!(counters.last_id >= last),
                _ => {}
            }
            Ok::<(), Error>(())
        })?;
    }
    Ok(())
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    if let Err(error) = read(bytes) {
        assert!(error.offset <= bytes.len() as u64);
    }
});
