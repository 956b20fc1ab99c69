//! Runs an enclave image on SGX hardware. `sealkv serve --mode sgx` becomes this program.

use std::process::ExitCode;

use aesm_client::AesmClient;
use anyhow::{Context, Result};
use sealkv_enclave_runner::enclave::{aesm::Aesm, edp};
use sealkv_sealing::software::Fuses;
use sgxs_loaders::isgx::Device;

/// The kernel's own driver needs no launch token, and DCAP needs the CPUs that it supports.
fn open(_: Option<Fuses>) -> Result<Device> {
    Ok(Device::new().context("cannot open the SGX device")?.build())
}

fn main() -> ExitCode {
    edp::main(open, Some(Box::new(Aesm(AesmClient::new()))))
}
