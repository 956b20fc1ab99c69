//! What a run measured, as a table or as JSON.

use std::fmt::Write;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde_json::{Map, Value, json};

use super::Load;
use super::values::Sizes;
use super::workload::{Kind, Workload};

const QUANTILES: [(&str, f64); 6] =
    [("p50", 0.5), ("p90", 0.9), ("p99", 0.99), ("p99.9", 0.999), ("p99.99", 0.9999), ("max", 1.0)];

pub struct Tally {
    /// For each kind, in nanoseconds to three digits.
    latencies: [Histogram<u64>; Kind::ALL.len()],
    pub requests: u64,
    pub misses: u64,
}

fn histogram() -> Histogram<u64> {
    Histogram::new(3).expect("it can keep three digits")
}

impl Default for Tally {
    fn default() -> Self {
        Self { latencies: Kind::ALL.map(|_| histogram()), requests: 0, misses: 0 }
    }
}

impl Tally {
    pub fn record(&mut self, kind: Kind, latency: Duration) {
        self.latencies[kind as usize] += latency.as_nanos() as u64;
    }

    pub fn operations(&self) -> u64 {
        self.latencies.iter().map(Histogram::len).sum()
    }

    pub fn and(mut self, other: &Self) -> Self {
        self.latencies.iter_mut().zip(&other.latencies).for_each(|(sum, more)| *sum += more);
        Self {
            requests: self.requests + other.requests,
            misses: self.misses + other.misses,
            ..self
        }
    }
}

pub struct Report<'r> {
    pub workload: &'r Workload,
    pub load: &'r Load,
    pub tally: Tally,
    pub elapsed: Duration,
    /// The server's.
    pub cpu_time: Option<Duration>,
}

impl Report<'_> {
    /// Each kind that ran and then all of them, with their count and their [`QUANTILES`] in microseconds.
    fn rows(&self) -> Vec<(&'static str, u64, [f64; QUANTILES.len()])> {
        let all = self.tally.latencies.iter().fold(histogram(), |mut sum, each| {
            sum += each;
            sum
        });
        let kinds = Kind::ALL
            .map(Kind::name)
            .into_iter()
            .zip(&self.tally.latencies)
            .filter(|(_, it)| !it.is_empty());
        let row = |(name, it): (_, &Histogram<u64>)| {
            (name, it.len(), QUANTILES.map(|(_, share)| it.value_at_quantile(share) as f64 / 1e3))
        };
        kinds.chain([("all", &all)]).map(row).collect()
    }

    fn rate(&self) -> f64 {
        self.tally.operations() as f64 / self.elapsed.as_secs_f64()
    }

    fn requests_per_cpu_second(&self) -> Option<f64> {
        self.cpu_time
            .filter(|time| !time.is_zero())
            .map(|time| self.tally.requests as f64 / time.as_secs_f64())
    }

    pub fn table(&self) -> String {
        let (Load { clients, pipeline, rate, .. }, Tally { requests, misses, .. }) =
            (self.load, &self.tally);
        let pace = rate
            .map_or("as fast as the server answers".into(), |rate| format!("{rate} due a second"));
        let mut text =
            format!("{}.\n{clients} connections, pipeline {pipeline}, {pace}.\n\n", self.workload);
        let _ = writeln!(
            text,
            "{:.0} operations a second: {} in {:.2} s, in {requests} requests.",
            self.rate(),
            self.tally.operations(),
            self.elapsed.as_secs_f64()
        );
        text.extend(
            self.requests_per_cpu_second().map(|rate| {
                format!("{rate:.0} requests for each second of the server's CPU time.\n")
            }),
        );
        text.extend((*misses > 0).then(|| format!("{misses} reads found no key.\n")));
        if rate.is_some_and(|rate| self.rate() < 0.95 * rate as f64) {
            text += "The server or this client fell behind the rate, so the latencies are mostly waiting.\n";
        }
        let _ = write!(text, "\n{:<8}{:>11}", "µs", "count");
        text.extend(QUANTILES.map(|(name, _)| format!(" {name:>10}")));
        for (name, count, micros) in self.rows() {
            let _ = write!(text, "\n{name:<8}{count:>11}");
            text.extend(micros.map(|micros| format!(" {micros:>10.1}")));
        }
        text + "\n"
    }

    pub fn json(&self) -> String {
        let latency = self.rows().into_iter().map(|(name, count, micros)| {
            let figures = QUANTILES
                .iter()
                .zip(micros)
                .map(|((name, _), micros)| (name.to_string(), micros.into()));
            (
                name.to_owned(),
                Value::Object(figures.chain([("count".into(), count.into())]).collect()),
            )
        });
        let (Self { workload, load, tally, .. }, value_size) =
            (self, if let Sizes::Fixed(len) = self.workload.sizes { Some(len) } else { None });
        let report = json!({
            "workload": {
                "name": workload.name,
                "reads_percent": workload.reads,
                "writes": workload.write.name(),
                "distribution": workload.distribution_name(),
                "keys": workload.keys,
                "value_size": value_size,
                "ttl": workload.ttl,
            },
            "clients": load.clients,
            "pipeline": load.pipeline,
            "threads": load.threads,
            "rate": load.rate,
            "seconds": self.elapsed.as_secs_f64(),
            "operations": tally.operations(),
            "operations_per_second": self.rate(),
            "requests": tally.requests,
            "requests_per_cpu_second": self.requests_per_cpu_second(),
            "misses": tally.misses,
            "latency_us": Map::from_iter(latency),
        });
        format!("{report:#}\n")
    }
}
