//! The file of `--ca-out`: a store's CA certificate in PEM, for stock clients.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use pem::{EncodeConfig, LineEnding, Pem};

use super::text_file::read_text;

const LABEL: &str = "CERTIFICATE";

/// Refuses a place that holds anything but an earlier CA, so that a slip loses no credential or key.
pub fn check(path: &Path) -> Result<()> {
    let name = path.display();
    ensure!(!path.is_dir(), "cannot write the CA certificate to {name}: it is a folder");
    if path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0) {
        let blocks = read_text(path).ok().and_then(|text| pem::parse_many(text).ok());
        ensure!(
            matches!(blocks.as_deref(), Some([only]) if only.tag() == LABEL),
            "{name} exists and is not a single certificate; give --ca-out another name"
        );
    }
    let folder = path.parent().filter(|folder| *folder != Path::new(""));
    ensure!(folder.is_none_or(Path::is_dir), "cannot write {name}: its folder does not exist");
    Ok(())
}

pub fn write(path: &Path, certificate: &[u8]) -> Result<()> {
    check(path)?;
    let style = EncodeConfig::new().set_line_ending(LineEnding::LF);
    fs::write(path, pem::encode_config(&Pem::new(LABEL, certificate), style))
        .with_context(|| format!("cannot write the CA certificate to {}", path.display()))
}
