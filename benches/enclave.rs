//! Emulated mode beside native mode, with and without LVI hardening, on one worker. Linux only.
//!
//! ```sh
//! cargo xtask enclave && cargo xtask enclave --no-lvi --out target/enclave-no-lvi
//! cargo bench --bench enclave
//! ```

mod load;

use std::path::Path;
use std::process::Command;

use load::harness::Server;
use load::{Subject, TURNS, Workload};

const PROGRAM: &str = env!("CARGO_BIN_EXE_sealkv");
const IMAGES: [(&str, &str); 2] = [("emulated", "enclave"), ("emulated, no LVI", "enclave-no-lvi")];

fn start(name: &'static str, mode: &str, folder: &Path) -> Subject {
    let mut command = Command::new(PROGRAM);
    command
        .args(["serve", "--port", "0", "--threads", "1", "--mode", mode])
        .env("SEALKV_ENCLAVE_DIR", folder);
    Subject::new(name, Server::spawn(&mut command, None))
}

fn main() {
    if !std::env::args().any(|argument| argument == "--bench") {
        return;
    }
    let target = Path::new(PROGRAM).ancestors().nth(2).unwrap();
    let mut subjects = vec![start("native", "native", target)];
    for (name, folder) in IMAGES.map(|(name, folder)| (name, target.join(folder))) {
        match folder.is_dir() {
            true => subjects.push(start(name, "emulated", &folder)),
            false => println!("skipped {name}: there is no {}", folder.display()),
        }
    }

    for command in ["GET", "SET"] {
        let workload = Workload { command, pipeline: 32, rounds_per_turn: 500 };
        let mut turn = |_| subjects.iter_mut().map(|subject| subject.rates(workload)).collect();
        let turns: [Vec<_>; TURNS] = std::array::from_fn(&mut turn);
        for (index, subject) in subjects.iter().enumerate() {
            print!("{}, {:<18}", workload.name(), subject.name);
            for (unit, name) in ["second", "CPU second"].into_iter().enumerate() {
                let mut ratios = turns
                    .each_ref()
                    .map(|turn| (turn[index][unit] / turn[0][unit], turn[index][unit]));
                ratios.sort_by(|a, b| a.0.total_cmp(&b.0));
                let [(low, _), (ratio, rate), (high, _)] =
                    [0, TURNS / 2, TURNS - 1].map(|at| ratios[at]);
                print!("  {rate:>8.0} a {name}, {ratio:.2}x native ({low:.2} to {high:.2})");
            }
            println!();
        }
    }
}
