//! The rows of the commands on places.

use super::words::*;
use crate::command::geo;
use crate::command::geo::search::{Form, locate_target, search};
use crate::command::key_spec::KeySpec;

/// The keys of a command whose options start at this position.
const fn source_and_targets<const FROM: usize>() -> [KeySpec; 3] {
    [
        key(1, READS),
        after_keyword("STORE", FROM, OVERWRITES).located_by(|it| locate_target(it, "store", FROM)),
        after_keyword("STOREDIST", FROM, OVERWRITES)
            .located_by(|it| locate_target(it, "storedist", FROM)),
    ]
}

#[rustfmt::skip]
pub(super) static ROWS: &[Command] = &[
    GEO.command("geoadd", -5, GROW, geo::geoadd).keys(&[key(1, UPDATES)])
        .doc("key [NX | XX] [CH] <longitude latitude member> ...", "Adds places to a sorted set, or moves them."),
    GEO.command("geopos", -2, READ, geo::geopos).keys(&[key(1, READS)])
        .doc("key [member] ...", "Reads the longitudes and latitudes of places."),
    GEO.command("geohash", -2, READ, geo::geohash).keys(&[key(1, READS)])
        .doc("key [member] ...", "Reads the standard geohashes of places."),
    GEO.command("geodist", -4, READ, geo::geodist).keys(&[key(1, READS)])
        .doc("key member other [M | KM | FT | MI]", "Answers the distance between two places."),
    GEO.command("geosearch", -7, READ, |call| search(call, Form::Search, false)).keys(&[key(1, READS)])
        .doc("key <FROMMEMBER member | FROMLONLAT <longitude latitude>> <BYRADIUS <radius unit> | BYBOX <width height unit>> [ASC | DESC] [COUNT count [ANY]] [WITHCOORD] [WITHDIST] [WITHHASH]",
            "Lists the places in a circle or a box."),
    GEO.command("geosearchstore", -8, GROW, |call| search(call, Form::Search, true)).keys(&[key(1, OVERWRITES), key(2, READS)])
        .doc("key source <FROMMEMBER member | FROMLONLAT <longitude latitude>> <BYRADIUS <radius unit> | BYBOX <width height unit>> [ASC | DESC] [COUNT count [ANY]] [STOREDIST]",
            "Stores the places in a circle or a box."),
    GEO.command("georadius", -6, GROW, |call| search(call, Form::Radius, true)).keys(&source_and_targets::<6>())
        .doc("key longitude latitude radius unit [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE destination | STOREDIST destination]",
            "The older form of GEOSEARCH FROMLONLAT."),
    GEO.command("georadius_ro", -6, READ, |call| search(call, Form::Radius, false)).keys(&[key(1, READS)])
        .doc("key longitude latitude radius unit [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]",
            "Like GEORADIUS, but only reads."),
    GEO.command("georadiusbymember", -5, GROW, |call| search(call, Form::RadiusByMember, true)).keys(&source_and_targets::<5>())
        .doc("key member radius unit [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC] [STORE destination | STOREDIST destination]",
            "The older form of GEOSEARCH FROMMEMBER."),
    GEO.command("georadiusbymember_ro", -5, READ, |call| search(call, Form::RadiusByMember, false)).keys(&[key(1, READS)])
        .doc("key member radius unit [WITHCOORD] [WITHDIST] [WITHHASH] [COUNT count [ANY]] [ASC | DESC]",
            "Like GEORADIUSBYMEMBER, but only reads."),
];
