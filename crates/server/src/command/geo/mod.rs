//! Places, as the members of a sorted set whose scores are geohashes.

pub(super) mod search;

use super::call::is;
use super::collection::Reply;
use super::numbers::NOT_A_FLOAT;
use super::{Call, Failure, Outcome};
use crate::collections::{SORTED_SET, sorted};
use crate::double;
use crate::geometry::Point;

fn parse_point(longitude: &[u8], latitude: &[u8]) -> Result<Point, Failure> {
    let parsed = double::parse(longitude).zip(double::parse(latitude));
    let (longitude, latitude) = parsed.ok_or(NOT_A_FLOAT)?;
    Some(Point { longitude, latitude }).filter(|point| point.is_on_map()).ok_or_else(|| {
        Failure::because(format!("invalid longitude,latitude pair {longitude:.6},{latitude:.6}"))
    })
}

/// The metres in a unit.
fn parse_unit(name: &[u8]) -> Result<f64, Failure> {
    let mut units = [("m", 1.0), ("km", 1000.0), ("ft", 0.3048), ("mi", 1609.34)].into_iter();
    let unit = units.find(|(known, _)| is(name, known)).map(|(_, metres)| metres);
    unit.ok_or(Failure::new("ERR unsupported unit provided. please use M, KM, FT, MI"))
}

fn write_distance(reply: &mut Reply, distance: f64) {
    let scaled = libm::rint(distance * 10_000.0) as u64;
    reply.bulk(format!("{}.{:04}", scaled / 10_000, scaled % 10_000));
}

fn write_point(reply: &mut Reply, point: Point) {
    reply.array(2);
    for degrees in [point.longitude, point.latitude] {
        let text = format!("{degrees:.17}");
        reply.double(text.trim_end_matches('0').trim_end_matches('.').as_bytes());
    }
}

pub(super) fn geoadd(call: &mut Call) -> Outcome {
    let (mut words, mut options) = (&call.arguments[2..], [false; 3]);
    while let [word, rest @ ..] = words
        && let Some(index) = ["nx", "xx", "ch"].iter().position(|it| is(word, it))
    {
        (options[index], words) = (true, rest);
    }
    let [if_new, if_exists, counts_changes] = options;
    let ((places @ [_, ..], []), false) = (words.as_chunks::<3>(), if_new && if_exists) else {
        return Err(Failure::SYNTAX);
    };
    places
        .iter()
        .try_for_each(|[longitude, latitude, _]| parse_point(longitude, latitude).map(drop))?;
    let names = places.iter().map(|&[.., name]| name);
    let (key, growth) = (&call.keys[0], sorted::growth(names.clone()));
    let counted = call.edit(key, (SORTED_SET, "zadd"), growth, |row, scratch, _| {
        scratch.reserve_name(names.map(<[u8]>::len).max().unwrap_or(0))?;
        let mut counted = 0;
        for [longitude, latitude, name] in places {
            let score = parse_point(longitude, latitude)?.score();
            let before = sorted::score(row, scratch, name)?;
            let is_barred = if before.is_some() { if_new } else { if_exists };
            if !is_barred && before != Some(score) {
                sorted::set(row, scratch, name, score)?;
                counted += usize::from(counts_changes || before.is_none());
            }
        }
        Ok(counted)
    })?;
    call.reply_count(counted)
}

/// Answers an array with an element for each member that is named.
fn describe(call: &mut Call, write: fn(&mut Reply, Option<Point>)) -> Outcome {
    let names = &call.arguments[2..];
    call.reply.array(names.len());
    call.workspace.work += 4 * names.len();
    let found = call.read_first(SORTED_SET, |row, scratch, reply| {
        for name in names {
            write(reply, sorted::score(row, scratch, name)?.map(Point::of_score));
        }
        Ok(())
    })?;
    if found.is_none() {
        names.iter().for_each(|_| write(&mut call.reply, None));
    }
    Ok(())
}

pub(super) fn geopos(call: &mut Call) -> Outcome {
    describe(call, |reply, point| match point {
        Some(point) => write_point(reply, point),
        None => reply.null_array(),
    })
}

pub(super) fn geohash(call: &mut Call) -> Outcome {
    describe(call, |reply, point| match point {
        Some(point) => reply.bulk(point.geohash()),
        None => reply.null(),
    })
}

pub(super) fn geodist(call: &mut Call) -> Outcome {
    let (from, to, unit) = match call.arguments[2..] {
        [from, to] => (from, to, 1.0),
        [from, to, unit] => (from, to, parse_unit(unit)?),
        _ => return Err(Failure::SYNTAX),
    };
    let scores = call.read_first(SORTED_SET, |row, scratch, _| {
        Ok(sorted::score(row, scratch, from)?.zip(sorted::score(row, scratch, to)?))
    })?;
    match scores.flatten().map(|(from, to)| [from, to].map(Point::of_score)) {
        Some([from, to]) => write_distance(&mut call.reply, from.distance(to) / unit),
        None => call.reply.null(),
    }
    Ok(())
}
