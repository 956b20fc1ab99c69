//! The project's own tasks, run as `cargo xtask`.

#![forbid(unsafe_code)]

mod install;
mod lint;
mod peers;
mod process;

use std::env;
use std::process::ExitCode;

use anyhow::{Result, bail};

use process::{Run, cargo};

const USAGE: &str = "\
Usage: cargo xtask TASK

Tasks:
  test           Install Valkey and redis-py under target/, then run every test and check-install
  lint           Check formatting, clippy, docs, Python, and the builds without default features
  check-install  Check `cargo install` from the path and from git, and a crate that uses the library
  peers          Only install Valkey and redis-py, and print the variables that point tests at them";

fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    match run(&arguments.join(" ")) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("xtask: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(task: &str) -> Result<()> {
    match task {
        "test" => test()?,
        "lint" => lint::all()?,
        "check-install" => install::check()?,
        "peers" => {
            for (name, value) in peers::variables()? {
                let quoted = value.to_string_lossy().replace('\'', r"'\''");
                println!("export {name}='{quoted}'");
            }
        }
        "" | "help" | "-h" | "--help" => println!("{USAGE}"),
        _ => bail!("there is no task `{task}`\n\n{USAGE}"),
    }
    Ok(())
}

fn test() -> Result<()> {
    let peers = peers::variables()?;
    cargo("test --workspace --locked --no-fail-fast").envs(peers.clone()).run()?;
    // The ignored tests are the heavy ones, so each has the machine to itself.
    cargo("test --workspace --locked --tests -- --ignored --test-threads 1").envs(peers).run()?;
    install::check()
}
