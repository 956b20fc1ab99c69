//! Which mode runs, and where its image and runner are.
//!
//! An enclave is run by a program of its own, which `cargo xtask enclave` builds beside the image.
//! So `sealkv` itself builds without Fortanix's crates, and the emulator never shadows the kernel.

use std::fs::OpenOptions;
use std::io::ErrorKind;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, path};

use anyhow::{Context, Error, Result, anyhow, bail, ensure};
use sealkv_enclave_runner::service::Plan;

use super::flags::Mode;

const IMAGE: &str = "sealkv-enclave.sgxs";
const DEVICES: [&str; 2] = ["/dev/sgx_enclave", "/dev/sgx/enclave"];
const FOLDER_VARIABLE: &str = "SEALKV_ENCLAVE_DIR";

pub struct Runner {
    program: PathBuf,
    image: PathBuf,
}

/// The runner of the mode that was asked for, or `None` for native mode.
pub fn choose(mode: Option<Mode>, image: Option<&Path>) -> Result<Option<Runner>> {
    let hardware = || check_device().and_then(|()| Runner::find("sealkv-sgx-runner", image));
    match (mode, image) {
        (Some(Mode::Native), Some(_)) => bail!("native mode runs no image; remove --enclave"),
        (Some(Mode::Native), None) => Ok(None),
        (Some(Mode::Emulated), _) => Runner::find("sealkv-emulator", image).map(Some),
        (Some(Mode::Sgx), _) | (None, Some(_)) => hardware().map(Some),
        (None, None) => Ok(hardware().ok()),
    }
}

fn check_device() -> Result<()> {
    for device in DEVICES {
        match OpenOptions::new().read(true).write(true).open(device) {
            Ok(_) => return Ok(()),
            Err(error)
                if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
            Err(error) => bail!("cannot use SGX: {device}: {error}; join the group that owns it"),
        }
    }
    bail!(
        "cannot use SGX: there is no {}, which needs an Intel CPU with SGX and flexible launch \
         control, SGX enabled in the firmware, and Linux 5.11 or later (in a container, pass the \
         device in); --mode emulated runs the image without SGX's protection",
        DEVICES[0]
    )
}

impl Runner {
    fn find(program: &str, image: Option<&Path>) -> Result<Self> {
        ensure!(
            cfg!(all(target_os = "linux", target_arch = "x86_64")),
            "the enclave runs on x86-64 Linux only; use --mode native"
        );
        ensure!(
            sealkv_attest::can_run_tls(),
            "the enclave needs a CPU with AES-NI, AVX2, BMI2 and ADX; use --mode native"
        );
        let (folder, flags) = folder()?;
        let missing = |name: &str| {
            let folder = folder.display();
            anyhow!(
                "there is no {name} in {folder}; in sealkv's source, run `cargo xtask enclave{flags}`"
            )
        };
        let image = match image {
            Some(image) => path::absolute(image).context("--enclave")?,
            None => Some(folder.join(IMAGE))
                .filter(|file| file.is_file())
                .ok_or_else(|| missing(IMAGE))?,
        };
        let places = [folder.join(program), image.with_file_name(program)];
        let program =
            places.into_iter().find(|file| file.is_file()).ok_or_else(|| missing(program))?;
        Ok(Self { program, image })
    }

    /// Replaces this process with the runner. It returns only if that fails.
    pub fn exec(self, plan: &Plan) -> Error {
        let error = Command::new(&self.program).arg(self.image).args(plan.to_arguments()).exec();
        anyhow!("cannot run {}: {error}", self.program.display())
    }
}

/// The folder of the image and the runners, and the flags that make `cargo xtask enclave` fill it.
fn folder() -> Result<(PathBuf, String)> {
    let folder = match env::var_os(FOLDER_VARIABLE).filter(|folder| !folder.is_empty()) {
        Some(folder) => path::absolute(folder)?,
        None => {
            let program = env::current_exe().context("cannot find where sealkv is installed")?;
            let home = program.parent().unwrap_or(Path::new("/"));
            let prefix = home.parent().unwrap_or(home);
            // Cargo keeps this folder beside what it builds, as in `target/release`.
            if home.join("deps").is_dir() {
                return Ok((prefix.join("enclave"), String::new()));
            }
            prefix.join("lib/sealkv")
        }
    };
    let flags = format!(" --out '{}'", folder.display());
    Ok((folder, flags))
}
