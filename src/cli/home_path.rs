//! Paths that start with `~/`, which no shell expands in a config file, after `=` or after `file:`.

use std::env;
use std::path::PathBuf;

use clap::builder::{PathBufValueParser, TypedValueParser};

pub fn expand(path: PathBuf) -> Result<PathBuf, &'static str> {
    let Ok(rest) = path.strip_prefix("~") else { return Ok(path) };
    let home = env::home_dir().filter(|home| home.is_absolute());
    Ok(home.ok_or("there is no home folder for ~ to stand for; write the full path")?.join(rest))
}

pub fn parser() -> impl TypedValueParser<Value = PathBuf> {
    PathBufValueParser::new().try_map(expand)
}
