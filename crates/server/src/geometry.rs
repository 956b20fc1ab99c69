//! Places on Redis's spherical Earth, and the geohashes that order them in a sorted set.
//!
//! Clients compare scores and digits, so sums are taken in the order that gives Valkey's. The
//! functions come from `libm`, so that every mode computes the same.

use std::ops::Range;

use libm::{asin, cos, sin};

const EARTH_RADIUS: f64 = 6_372_797.560_856;
/// Half the width of the Mercator map, in metres.
const MERCATOR_REACH: f64 = 20_037_726.37;
const MAX_LONGITUDE: f64 = 180.0;
const MAX_LATITUDE: f64 = 85.051_128_78;
const RADIANS_PER_DEGREE: f64 = std::f64::consts::PI / 180.0;

/// The bits of a score for each axis.
const DEPTH: u32 = 26;

/// From a cell to itself and its neighbours, as steps east and north, in the order of a reply.
const AROUND: [(i32, i32); 9] =
    [(0, 0), (0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, 1), (1, -1), (-1, -1)];

/// Which of the 2^`depth` parts of `-reach..reach` holds `degrees`.
fn part(degrees: f64, reach: f64, depth: u32) -> u32 {
    ((degrees + reach) / (2.0 * reach) * f64::from(1u32 << depth)) as u32
}

fn bounds(part: u32, reach: f64, depth: u32) -> Range<f64> {
    let edge = |part: f64| -reach + part / f64::from(1u32 << depth) * (2.0 * reach);
    edge(part.into())..edge(f64::from(part) + 1.0)
}

/// A square of the map, which has 2^`depth` of them each way.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Cell {
    column: u32,
    row: u32,
    depth: u32,
}

impl Cell {
    fn of(point: Point, depth: u32) -> Self {
        let column = part(point.longitude, MAX_LONGITUDE, depth);
        Self { column, row: part(point.latitude, MAX_LATITUDE, depth), depth }
    }

    /// The bits of its column and its row in turn.
    fn hash(self) -> u64 {
        let spread =
            |bits: u32| (0..32).map(|bit| u64::from(bits >> bit & 1) << (2 * bit)).sum::<u64>();
        spread(self.column) << 1 | spread(self.row)
    }

    fn longitudes(self) -> Range<f64> {
        bounds(self.column, MAX_LONGITUDE, self.depth)
    }

    fn latitudes(self) -> Range<f64> {
        bounds(self.row, MAX_LATITUDE, self.depth)
    }

    /// The map wraps at all its edges.
    fn moved(self, (east, north): (i32, i32)) -> Self {
        let step =
            |at: u32, by| if by == 0 { at } else { at.wrapping_add_signed(by) % (1 << self.depth) };
        Self { column: step(self.column, east), row: step(self.row, north), ..self }
    }

    fn scores(self) -> Range<f64> {
        let score = |hash: u64| (hash << (2 * (DEPTH - self.depth))) as f64;
        score(self.hash())..score(self.hash() + 1)
    }
}

/// In degrees.
#[derive(Clone, Copy, Default)]
pub(crate) struct Point {
    pub longitude: f64,
    pub latitude: f64,
}

impl Point {
    pub fn is_on_map(self) -> bool {
        self.longitude.abs() <= MAX_LONGITUDE && self.latitude.abs() <= MAX_LATITUDE
    }

    pub fn score(self) -> f64 {
        Cell::of(self, DEPTH).hash() as f64
    }

    /// The middle of the cell that a score stands for.
    pub fn of_score(score: f64) -> Self {
        let gather = |hash: u64| (0..32).map(|bit| ((hash >> (2 * bit) & 1) as u32) << bit).sum();
        let hash = if score < 0.0 { score as i64 as u64 } else { score as u64 };
        let cell = Cell { column: gather(hash >> 1), row: gather(hash), depth: DEPTH };
        let middle = |of: Range<f64>, reach: f64| ((of.start + of.end) / 2.0).clamp(-reach, reach);
        Self {
            longitude: middle(cell.longitudes(), MAX_LONGITUDE),
            latitude: middle(cell.latitudes(), MAX_LATITUDE),
        }
    }

    /// Its standard geohash, whose map reaches the poles. There are no bits for the last letter.
    pub fn geohash(self) -> [u8; 11] {
        let hash = Cell { row: part(self.latitude, 90.0, DEPTH), ..Cell::of(self, DEPTH) }.hash();
        std::array::from_fn(|index| {
            let digit = 47usize.checked_sub(5 * index).map_or(0, |shift| hash >> shift & 31);
            b"0123456789bcdefghjkmnpqrstuvwxyz"[digit as usize]
        })
    }

    /// In metres, by the haversine formula.
    pub fn distance(self, other: Self) -> f64 {
        let [own, its] = [self, other].map(|point| point.latitude * RADIANS_PER_DEGREE);
        let across = other.longitude * RADIANS_PER_DEGREE - self.longitude * RADIANS_PER_DEGREE;
        let v = sin(across / 2.0);
        if v == 0.0 {
            return EARTH_RADIUS * (its - own).abs();
        }
        let u = sin((its - own) / 2.0);
        2.0 * EARTH_RADIUS * asin((u * u + cos(own) * cos(its) * v * v).sqrt().min(1.0))
    }
}

/// Its sizes are in units of the search.
#[derive(Clone, Copy)]
pub(crate) enum Shape {
    Circle { radius: f64 },
    Box { width: f64, height: f64 },
}

/// What a search covers.
#[derive(Clone, Copy)]
pub(crate) struct Area {
    pub centre: Point,
    pub shape: Shape,
    /// The metres in one unit.
    pub unit: f64,
}

impl Area {
    /// The units from the centre to a point, if that is inside.
    pub fn distance_within(self, point: Point) -> Option<f64> {
        let distance = self.centre.distance(point);
        let is_inside = match self.shape {
            Shape::Circle { radius } => distance <= radius * self.unit,
            Shape::Box { width, height } => {
                let corner = Point { latitude: point.latitude, ..self.centre };
                corner.distance(self.centre) <= height * self.unit / 2.0
                    && point.distance(corner) <= width * self.unit / 2.0
            }
        };
        is_inside.then(|| distance / self.unit)
    }

    /// The ranges of scores to look in: those of up to nine cells around the centre.
    pub fn score_ranges(self) -> Vec<Range<f64>> {
        let (across, up, reach) = match self.shape {
            Shape::Circle { radius } => (radius, radius, radius),
            Shape::Box { width, height } => {
                let (across, up) = (width / 2.0, height / 2.0);
                (across, up, (across * across + up * up).sqrt())
            }
        };
        let Point { longitude, latitude } = self.centre;
        let rise = self.unit * up / EARTH_RADIUS / RADIANS_PER_DEGREE;
        // It spans the most longitude on the side of the nearer pole.
        let polar = if latitude < 0.0 { latitude - rise } else { latitude + rise };
        let run = self.unit * across
            / EARTH_RADIUS
            / cos(polar * RADIANS_PER_DEGREE)
            / RADIANS_PER_DEGREE;
        let (west, east, south, north) =
            (longitude - run, longitude + run, latitude - rise, latitude + rise);

        let mut cell = Cell::of(self.centre, depth_for(reach * self.unit, latitude));
        let falls_short = cell.moved((0, 1)).latitudes().end < north
            || cell.moved((0, -1)).latitudes().start > south
            || cell.moved((1, 0)).longitudes().end < east
            || cell.moved((-1, 0)).longitudes().start > west;
        if falls_short && cell.depth > 1 {
            cell = Cell::of(self.centre, cell.depth - 1);
        }
        let is_needless = |own: Range<f64>, step: i32, low, high| {
            cell.depth > 1 && ((step < 0 && own.start < low) || (step > 0 && own.end > high))
        };
        let mut ranges = Vec::new();
        for step in AROUND {
            let scores = cell.moved(step).scores();
            if !is_needless(cell.longitudes(), step.0, west, east)
                && !is_needless(cell.latitudes(), step.1, south, north)
                && !ranges.contains(&scores)
            {
                ranges.push(scores);
            }
        }
        ranges
    }
}

/// The depth whose cells are a little larger than `metres`. They narrow towards the poles.
fn depth_for(metres: f64, latitude: f64) -> u32 {
    let doublings = (0..32).take_while(|&shift| metres * f64::from(1u32 << shift) < MERCATOR_REACH);
    let polar = u32::from(latitude.abs() > 66.0) + u32::from(latitude.abs() > 80.0);
    (doublings.count() as u32).saturating_sub(1 + polar).clamp(1, DEPTH)
}
