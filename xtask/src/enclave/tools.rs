//! Fortanix's tools, built once into the user's cache.

use std::path::PathBuf;

use anyhow::{Result, ensure};

use crate::cache::{install_once, user_cache};
use crate::process::{Run, cargo, command, find};

pub fn converter() -> Result<PathBuf> {
    install("fortanix-sgx-tools@0.6.4", "ftxsgx-elf2sgxs")
}

pub fn signer() -> Result<PathBuf> {
    install("sgxs-tools@0.10.0", "sgxs-sign")
}

fn install(package: &str, program: &str) -> Result<PathBuf> {
    let folder = user_cache()?.join(package);
    install_once(&folder, program, || {
        require_system_packages()?;
        // They run for a second, so optimising them would cost more time than it saves.
        cargo("install --quiet --debug --locked --root")
            .arg(&folder)
            .args([package, "--bin", program])
            .env("CARGO_PROFILE_DEV_DEBUG", "false")
            .env_remove("CARGO_TARGET_DIR")
            .run()
    })?;
    Ok(folder.join("bin").join(program))
}

/// Fortanix's crates need these to build.
pub fn require_system_packages() -> Result<()> {
    let has_openssl = || command("pkg-config", "--exists openssl").read().is_ok();
    let packages = [
        ("protobuf-compiler", find("protoc").is_some()),
        ("pkg-config", find("pkg-config").is_some()),
        ("libssl-dev", has_openssl()),
    ];
    let missing: Vec<_> =
        packages.iter().filter(|(_, found)| !found).map(|(name, _)| *name).collect();
    ensure!(
        missing.is_empty(),
        "Fortanix's tools need more packages; on Debian or Ubuntu, run `sudo apt-get install {}`",
        missing.join(" ")
    );
    Ok(())
}
