//! The server beside Valkey, in CPU time for each request. Linux only.
//!
//! The time is what the kernel charges to the server's process, so neither the client nor a busy
//! machine counts for much. Each server has one worker thread.
//!
//! ```sh
//! eval "$(cargo xtask peers)" && cargo bench --bench server
//! ```

mod load;

use std::time::Duration;

use criterion::{Criterion, SamplingMode, Throughput};
use load::harness::Server;
use load::{Subject, TURNS, Workload, start_valkey};

const WORKLOADS: [Workload; 4] = [
    Workload { command: "GET", pipeline: 32, rounds_per_turn: 500 },
    Workload { command: "SET", pipeline: 32, rounds_per_turn: 500 },
    Workload { command: "GET", pipeline: 1, rounds_per_turn: 1500 },
    Workload { command: "SET", pipeline: 1, rounds_per_turn: 1500 },
];

/// Measures the two in turns, so that a change in the machine's load meets both.
fn print_ratio(workload: Workload, ours: &mut Subject, valkey: &mut Subject) {
    let mut turns: Vec<_> = (0..TURNS)
        .map(|_| (ours.requests_per_cpu_second(workload), valkey.requests_per_cpu_second(workload)))
        .map(|(ours, valkey)| (ours / valkey, ours, valkey))
        .collect();
    turns.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (ratio, ours, valkey) = turns[TURNS / 2];
    println!(
        "{}: {ratio:.2} times Valkey's requests per CPU second ({ours:.0} against {valkey:.0}; \
         median of {TURNS} turns, from {:.2} to {:.2}; native mode)\n",
        workload.name(),
        turns[0].0,
        turns[TURNS - 1].0,
    );
}

fn main() {
    let mut criterion = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(500))
        .measurement_time(Duration::from_secs(2))
        .configure_from_args();
    let folder = tempfile::tempdir().unwrap();
    let mut subjects = vec![Subject::new("sealkv", Server::start(&["--threads", "1"]))];
    subjects.extend(start_valkey(folder.path(), &[]).map(|server| Subject::new("valkey", server)));

    for workload in WORKLOADS {
        let mut group = criterion.benchmark_group(workload.name());
        group.sampling_mode(SamplingMode::Flat);
        group.throughput(Throughput::Elements(workload.requests_per_round()));
        let mut selected = false;
        for subject in &mut subjects {
            group.bench_function(subject.name, |bencher| {
                selected = true;
                bencher.iter_custom(|rounds| subject.measure(workload, rounds));
            });
        }
        group.finish();
        if selected && let [ours, valkey] = subjects.as_mut_slice() {
            print_ratio(workload, ours, valkey);
        }
    }
    criterion.final_summary();
}
