//! Collections across a crash.

use super::Machine;

#[test]
fn collections_come_back_from_the_log_as_they_were() {
    let pairs: String = (0..700).map(|number| format!(" {number} m{number}")).collect();
    let entries: String = (1..300).map(|number| format!(";XADD x {number} f v{number}")).collect();
    let writes = format!(
        "HSET h a 1;HSET h{pairs};HDEL h 7;RPUSH l{pairs};LTRIM l 5 -9;LMOVE l short LEFT LEFT;\
         SADD s{pairs};SPOP s 30;ZADD z{pairs};ZINCRBY z 0.5 m3;ZREMRANGEBYSCORE z 100 200;\
         SET both v;ZINTERSTORE both 2 z s;COPY h copy;RENAME z renamed;SADD gone a;SREM gone a;\
         XGROUP CREATE x g 0 MKSTREAM{entries};XREADGROUP GROUP g c COUNT 200 STREAMS x >;\
         XACK x g 5 6;XDEL x 7 250;XAUTOCLAIM x g d 0 0 COUNT 20;XTRIM x MINID 4;COPY x y;\
         SET over v;COPY l over REPLACE;BITFIELD bits SET u8 0 7 SET u8 90000 9;PFADD sketch{pairs}{pairs}x;\
         SORT l ALPHA STORE sorted;SWAPDB 0 1;SADD z a;SET h v;SWAPDB 0 1"
    );
    let reads = "HGETALL h;HGETALL copy;LRANGE l 0 -1;LRANGE short 0 -1;SMEMBERS s;\
                 ZRANGE renamed 0 -1 WITHSCORES;ZRANGE both 0 -1 WITHSCORES;\
                 XINFO STREAM x FULL COUNT 0;XINFO STREAM y FULL COUNT 0;\
                 LRANGE over 0 -1;LRANGE sorted 0 -1;GET bits;GET sketch;DBSIZE";
    let machine = Machine::new();
    let (mut host, journal) = machine.start();
    host.ask(0, &writes);
    journal.sync().unwrap();
    host.read(0);
    let before = host.ask(0, reads);
    assert!(before.len() > 50_000 && before.ends_with(":13\r\n"), "{before:.200}");
    drop((host, journal));
    assert!(machine.start().0.ask(0, reads) == before);
}
