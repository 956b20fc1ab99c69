//! Runs an unmodified enclave image without SGX. It protects nothing.
//!
//! `loader` does the work of ECREATE, EADD and EINIT, and `instructions` that of EENTER, EEXIT,
//! EREPORT and EGETKEY. All else is the runner that hardware uses. This is a binary of its own because it
//! defines the kernel's entry function, which would hide the real one.

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod cpu;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod instructions;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod loader;
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
mod signature;
#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests;

use std::process::ExitCode;

#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn main() -> ExitCode {
    sealkv_enclave_runner::enclave::edp::main(loader::Emulator::new, None)
}

#[cfg(not(all(target_os = "linux", target_arch = "x86_64")))]
fn main() -> ExitCode {
    eprintln!("sealkv: the emulator runs on x86-64 Linux only");
    ExitCode::FAILURE
}
