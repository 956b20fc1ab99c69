//! The outside programs that tests run beside sealkv, installed under `target/peers`.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};

use crate::cache::install_once;
use crate::process::{Run, command, find, root, target_dir};

/// Tests compare replies and error texts with this version's.
const VALKEY_VERSION: &str = "9.1.0";
const VALKEY_PROGRAMS: [&str; 3] = ["valkey-server", "valkey-cli", "valkey-benchmark"];
const ETCD_VERSION: &str = "3.4.16";
const REQUIREMENTS: &str = "tests/python/requirements.txt";

/// Installs what is missing, and returns the environment that makes tests use and insist on it.
pub fn variables() -> Result<Vec<(&'static str, OsString)>> {
    Ok(vec![
        ("SEALKV_VALKEY_DIR", valkey()?.into()),
        ("SEALKV_ETCD_DIR", etcd()?.into()),
        ("SEALKV_PYTHON", python()?.into()),
        ("SEALKV_REQUIRE_PEERS", "1".into()),
    ])
}

/// The folder of Valkey's programs.
fn valkey() -> Result<PathBuf> {
    let folder = locate("valkey", "SEALKV_VALKEY_DIR", VALKEY_VERSION, &VALKEY_PROGRAMS)?;
    let version = command(folder.join("valkey-server"), "--version").read()?;
    if !version.contains(&format!("v={VALKEY_VERSION} ")) {
        eprintln!("warning: tests expect the replies of Valkey {VALKEY_VERSION}, not of {version}");
    }
    Ok(folder)
}

fn etcd() -> Result<PathBuf> {
    locate("etcd", "SEALKV_ETCD_DIR", ETCD_VERSION, &["etcd"])
}

/// The folder that holds `programs`: the one in `variable`, or else that of conda-forge's package
/// with the first one's name, or else the one on PATH.
fn locate(name: &str, variable: &str, version: &str, programs: &[&str]) -> Result<PathBuf> {
    let folder = if let Some(folder) = env::var_os(variable) {
        std::path::absolute(folder)?
    } else if let Some(manager) = conda() {
        let (package, prefix) =
            (format!("{}={version}", programs[0]), target_dir().join("peers").join(name));
        install_once(&prefix, &package, || conda_create(&manager, &prefix).arg(&package).run())?;
        prefix.join("bin")
    } else if let Some(program) = find(programs[0]) {
        program.with_file_name("")
    } else {
        bail!(
            "the tests need {name} {version}. Put micromamba, mamba or conda on PATH, and this task \
             installs it under target/. Or install it yourself, and set {variable} to the folder \
             that holds {}",
            programs.join(", ")
        );
    };
    for program in programs {
        let place = folder.display();
        ensure!(folder.join(program).is_file(), "there is no {program} in {place}; see {variable}");
    }
    Ok(folder)
}

/// A program that installs conda packages.
pub fn conda() -> Option<PathBuf> {
    let managers =
        ["MAMBA_EXE", "CONDA_EXE"].into_iter().filter_map(env::var_os).map(PathBuf::from);
    ["micromamba", "mamba", "conda"].into_iter().filter_map(find).chain(managers).next()
}

/// The command that installs conda-forge's packages in `prefix`. Their names are added with `arg`.
pub fn conda_create(manager: &Path, prefix: &Path) -> Command {
    let mut create =
        command(manager, "create --yes --quiet --override-channels --channel conda-forge --prefix");
    create.arg(prefix);
    create
}

/// The interpreter of a virtual environment with redis-py, pytest and ruff.
pub fn python() -> Result<PathBuf> {
    let requirements = fs::read_to_string(root().join(REQUIREMENTS)).context(REQUIREMENTS)?;
    let folder = target_dir().join("peers/python");
    install_once(&folder, &requirements, || {
        command("python3", "-m venv").arg(&folder).run().context(
            "the tests need Python 3.10 or later with its venv module (on Debian, python3-venv)",
        )?;
        command(folder.join("bin/python"), "-m pip install --quiet --requirement")
            .arg(REQUIREMENTS)
            .run()
    })?;
    Ok(folder.join("bin/python"))
}
