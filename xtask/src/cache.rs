//! Folders that are filled once and used again.

use std::env;
use std::fs::{self, File};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

/// The folder for what every checkout of this user shares.
pub fn user_cache() -> Result<PathBuf> {
    let chosen = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    let caches = chosen.or_else(|| Some(env::home_dir()?.join(".cache")));
    Ok(caches.context("there is no home folder; set XDG_CACHE_HOME")?.join("sealkv"))
}

/// Fills `folder` with `install`, unless a finished install of `recipe` is there.
pub fn install_once(
    folder: &Path,
    recipe: &str,
    install: impl FnOnce() -> Result<()>,
) -> Result<()> {
    fs::create_dir_all(folder.parent().context("a cache cannot be the root")?)?;
    // Another checkout may be filling it right now.
    let lock = File::create(folder.with_added_extension("lock"))?;
    lock.lock()?;
    let stamp = folder.join("installed");
    // Environments of conda and Python break when they are moved.
    let wanted = format!("{}\n{recipe}", folder.display());
    if fs::read_to_string(&stamp).ok().as_ref() != Some(&wanted) {
        if folder.exists() {
            fs::remove_dir_all(folder)?;
        }
        install()?;
        fs::write(stamp, wanted)?;
    }
    Ok(())
}
