//! `GEOSEARCH`, and its older forms.

use std::ops::Range;

use sealkv_store_core::{Direction, Key};

use super::{parse_point, parse_unit, write_distance, write_point};
use crate::collections::{Pile, SORTED_SET, item, sorted};
use crate::command::call::{Lookup, is};
use crate::command::collection::Reply;
use crate::command::{Call, Failure, Outcome};
use crate::double;
use crate::geometry::{Area, Point, Shape};

/// How a command gives its area.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::command) enum Form {
    /// By a longitude, a latitude and a radius.
    Radius,
    /// By a member and a radius.
    RadiusByMember,
    /// By options.
    Search,
}

/// The position of the key after the last `word` among the options, which start at `index`.
pub(in crate::command) fn locate_target(
    arguments: &[&[u8]],
    word: &str,
    mut index: usize,
) -> Range<usize> {
    let mut found = 0..0;
    while let Some([option, _, ..]) = arguments.get(index..) {
        if is(option, word) {
            found = index + 1..index + 2;
        }
        index += 1 + usize::from(["count", "store", "storedist"].iter().any(|it| is(option, it)));
    }
    found
}

#[derive(Default)]
struct Query {
    centre: Option<Point>,
    /// With the metres in its unit.
    shape: Option<(Shape, f64)>,
    order: Option<Direction>,
    limit: Option<usize>,
    /// Whether the first places found will do, and not only the nearest.
    takes_any: bool,
    with_distance: bool,
    with_hash: bool,
    with_point: bool,
    /// The position of the key to store in.
    target: Option<usize>,
    stores_distance: bool,
}

fn parse_size(text: &[u8], name: &str) -> Result<f64, Failure> {
    double::parse(text).ok_or_else(|| Failure::because(format!("need numeric {name}")))
}

fn parse_circle(radius: &[u8], unit: &[u8]) -> Result<(Shape, f64), Failure> {
    match parse_size(radius, "radius")? {
        ..0.0 => Err(Failure::new("ERR radius cannot be negative")),
        radius => Ok((Shape::Circle { radius }, parse_unit(unit)?)),
    }
}

fn parse_box(width: &[u8], height: &[u8], unit: &[u8]) -> Result<(Shape, f64), Failure> {
    match (parse_size(width, "width")?, parse_size(height, "height")?) {
        (..0.0, _) | (_, ..0.0) => Err(Failure::new("ERR height or width cannot be negative")),
        (width, height) => Ok((Shape::Box { width, height }, parse_unit(unit)?)),
    }
}

/// Where a member is. If the key is absent, any point will do.
fn locate(call: &mut Call, key: &Key<'_>, name: &[u8]) -> Result<Point, Failure> {
    let found = call.read(key, SORTED_SET, Lookup::Quiet, |row, scratch, _| {
        let missing = || Failure::quoting("ERR member ", name, " does not exist");
        sorted::score(row, scratch, name)?.map(Point::of_score).ok_or_else(missing)
    })?;
    Ok(found.unwrap_or_default())
}

impl Query {
    fn parse(call: &mut Call, key: &Key<'_>, form: Form, may_store: bool) -> Result<Self, Failure> {
        let exists = call.read(key, SORTED_SET, Lookup::Read, |_, _, _| Ok(()))?.is_some();
        let (arguments, mut query, is_search) =
            (call.arguments, Self::default(), form == Form::Search);
        let mut index = match form {
            Form::Radius => {
                query.centre = Some(parse_point(arguments[2], arguments[3])?);
                query.shape = Some(parse_circle(arguments[4], arguments[5])?);
                6
            }
            Form::RadiusByMember if exists => {
                query.centre = Some(locate(call, key, arguments[2])?);
                query.shape = Some(parse_circle(arguments[3], arguments[4])?);
                5
            }
            Form::RadiusByMember => 5,
            Form::Search => {
                query.target = may_store.then_some(1);
                2 + usize::from(may_store)
            }
        };
        let (mut from_member, mut from_point) = (false, false);
        while let [option, rest @ ..] = &arguments[index..] {
            let is_box = query.shape.map(|(shape, _)| matches!(shape, Shape::Box { .. }));
            match *rest {
                _ if is(option, "withdist") => query.with_distance = true,
                _ if is(option, "withhash") => query.with_hash = true,
                _ if is(option, "withcoord") => query.with_point = true,
                _ if is(option, "any") => query.takes_any = true,
                _ if is(option, "asc") => query.order = Some(Direction::Forward),
                _ if is(option, "desc") => query.order = Some(Direction::Backward),
                [_, ..] if is(option, "count") => {
                    index += 1;
                    let limit = usize::try_from(call.integer(index)?).ok().filter(|&it| it > 0);
                    query.limit = Some(limit.ok_or(Failure::new("ERR COUNT must be > 0"))?);
                }
                _ if may_store && is_search && is(option, "storedist") => {
                    query.stores_distance = true
                }
                [_, ..]
                    if may_store
                        && !is_search
                        && (is(option, "store") || is(option, "storedist")) =>
                {
                    index += 1;
                    (query.target, query.stores_distance) = (Some(index), is(option, "storedist"));
                }
                _ if !is_search => return Err(Failure::SYNTAX),
                [name, ..] if is(option, "frommember") && !from_point => {
                    (query.centre, from_member) = (Some(locate(call, key, name)?), true);
                    index += 1;
                }
                [longitude, latitude, ..] if is(option, "fromlonlat") && !from_member => {
                    (query.centre, from_point) = (Some(parse_point(longitude, latitude)?), true);
                    index += 2;
                }
                [radius, unit, ..] if is(option, "byradius") && is_box != Some(true) => {
                    (query.shape, index) = (Some(parse_circle(radius, unit)?), index + 2);
                }
                [width, height, unit, ..] if is(option, "bybox") && is_box != Some(false) => {
                    (query.shape, index) = (Some(parse_box(width, height, unit)?), index + 3);
                }
                _ => return Err(Failure::SYNTAX),
            }
            index += 1;
        }
        query.check(arguments[0], is_search).map(|()| query)
    }

    fn extras(&self) -> usize {
        [self.with_distance, self.with_hash, self.with_point].map(usize::from).iter().sum()
    }

    fn check(&self, command: &[u8], is_search: bool) -> Outcome {
        let lacks = |options| {
            Failure::quoting(
                &format!("ERR exactly one of {options} can be specified for "),
                command,
                "",
            )
        };
        if self.target.is_some() && self.extras() > 0 {
            let what = if is_search { "GEOSEARCHSTORE" } else { "STORE option in GEORADIUS" };
            let cause = "is not compatible with WITHDIST, WITHHASH and WITHCOORD options";
            Err(Failure::because(format!("{what} {cause}")))
        } else if is_search && self.centre.is_none() {
            Err(lacks("FROMMEMBER or FROMLONLAT"))
        } else if is_search && self.shape.is_none() {
            Err(lacks("BYRADIUS and BYBOX"))
        } else if self.takes_any && self.limit.is_none() {
            Err(Failure::new("ERR the ANY argument requires COUNT argument"))
        } else {
            Ok(())
        }
    }

    /// The places that are asked for. Each has its distance for a score, and its own as a value.
    fn run(&self, call: &mut Call, key: &Key<'_>) -> Result<Pile, Failure> {
        let (mut places, limit) =
            (Pile::new(&call.shared.budget), self.limit.unwrap_or(usize::MAX));
        let Some((centre, (shape, unit))) = self.centre.zip(self.shape) else { return Ok(places) };
        let (area, enough) =
            (Area { centre, shape, unit }, if self.takes_any { limit } else { usize::MAX });
        call.read(key, SORTED_SET, Lookup::Quiet, |row, scratch, _| {
            for scores in area.score_ranges() {
                let start = sorted::rank_of_score(row, scratch, scores.start, false)?;
                let ranks = start..sorted::rank_of_score(row, scratch, scores.end, false)?;
                let mut seen = 0;
                scratch.visit_while(row, ranks, Direction::Forward, |item, buffer| {
                    let score = item::score(item);
                    if places.len() < enough
                        && let Some(distance) = area.distance_within(Point::of_score(score))
                    {
                        places.push(item::name(item, buffer)?, &score.to_ne_bytes(), distance)?;
                    }
                    seen += 1;
                    Ok(places.len() < enough)
                })?;
                *scratch.work += seen;
            }
            Ok(())
        })?;
        match self.order.or((self.limit.is_some() && !self.takes_any).then_some(Direction::Forward))
        {
            Some(Direction::Forward) => places.sort_by(|(.., a), (.., b)| a.total_cmp(&b)),
            Some(Direction::Backward) => places.sort_by(|(.., a), (.., b)| b.total_cmp(&a)),
            None => {}
        }
        places.keep(0..limit);
        Ok(places)
    }

    fn write(&self, reply: &mut Reply, places: &Pile) {
        reply.array(places.len());
        for (name, value, distance) in places.iter() {
            if self.extras() > 0 {
                reply.array(1 + self.extras());
            }
            reply.bulk(name);
            if self.with_distance {
                write_distance(reply, distance);
            }
            if self.with_hash {
                reply.integer(own_score(value) as i64);
            }
            if self.with_point {
                write_point(reply, Point::of_score(own_score(value)));
            }
        }
    }
}

fn own_score(value: &[u8]) -> f64 {
    value.first_chunk().copied().map_or(0.0, f64::from_ne_bytes)
}

pub(in crate::command) fn search(call: &mut Call, form: Form, may_store: bool) -> Outcome {
    let source = call.key_at(if form == Form::Search && may_store { 2 } else { 1 })?;
    let query = Query::parse(call, &source, form, may_store)?;
    let mut places = query.run(call, &source)?;
    let Some(target) = query.target else {
        query.write(&mut call.reply, &places);
        return Ok(());
    };
    if !query.stores_distance {
        places.rescore(own_score);
    }
    let event = if form == Form::Search { "geosearchstore" } else { "georadiusstore" };
    call.store_members_in([&call.key_at(target)?, &source], &places, SORTED_SET, event)
}
