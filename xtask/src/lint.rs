//! Every check that runs no test.

use anyhow::{Result, ensure};

use crate::process::{Run, cargo, command, dependencies};
use crate::{enclave, peers};

pub fn all() -> Result<()> {
    cargo("fmt --all --check").run()?;
    cargo("clippy --workspace --all-targets --locked -- -D warnings").run()?;
    cargo("doc --workspace --no-deps --locked").env("RUSTDOCFLAGS", "-D warnings").run()?;

    let python = peers::python()?;
    command(&python, "-m ruff check --no-cache").run()?;
    command(&python, "-m ruff format --no-cache --check").run()?;

    for package in ["sealkv-store-core", "sealkv"] {
        cargo(&format!("clippy --package {package} --no-default-features -- -D warnings")).run()?;
    }
    if enclave::SUPPORTED {
        enclave::lint()?;
    }
    library_needs_no_tokio_or_c()
}

fn library_needs_no_tokio_or_c() -> Result<()> {
    for package in dependencies("--no-default-features")? {
        ensure!(
            !["tokio", "cc"].contains(&&*package),
            "without default features, sealkv must not depend on {package}"
        );
    }
    Ok(())
}
