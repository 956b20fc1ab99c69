//! The TOML file of `--config`. Each key is a flag's name, and its value is read as that flag's.

use std::collections::HashMap;
use std::error::Error;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use clap::Parser;
use clap::error::{ContextKind, ErrorKind};
use toml::de::{DeTable, DeValue};

use super::flags::Flags;
use crate::cli::text_file::{line_of, read_text};

pub fn read(path: &Path) -> Result<Flags> {
    let text = read_text(path)
        .with_context(|| format!("cannot read the config file {}", path.display()))?;
    let place = |offset| format!("{}, line {}", path.display(), line_of(&text, offset));

    let table = DeTable::parse(&text).map_err(|error| {
        let offset = error.span().map_or(0, |span| span.start);
        anyhow!("{}: {}; a setting looks like maxmemory = \"1gb\"", place(offset), error.message())
    })?;
    let mut entries: Vec<_> = table.get_ref().iter().collect();
    entries.sort_by_key(|(key, _)| key.span().start);

    let mut flags = Flags::default();
    let mut seen = HashMap::new();
    for (key, value) in entries {
        let (offset, key) = (key.span().start, key.get_ref());
        let name = key.trim().trim_start_matches('-').to_ascii_lowercase().replace('_', "-");
        if let Some(first) = seen.insert(name.clone(), offset) {
            bail!("{}: '{key}' is already set on line {}", place(offset), line_of(&text, first));
        }
        flags = flags.or(setting(key, &name, value.get_ref()).with_context(|| place(offset))?);
    }
    Ok(flags)
}

/// Flags in which only the one called `name` is set. `key` is how the file spells it.
fn setting(key: &str, name: &str, value: &DeValue<'_>) -> Result<Flags> {
    let text = match value {
        DeValue::String(text) => text.to_string(),
        DeValue::Boolean(flag) => flag.to_string(),
        DeValue::Float(number) => number.to_string(),
        DeValue::Integer(number) => i128::from_str_radix(number.as_str(), number.radix())
            .map_or_else(|_| number.to_string(), |number| number.to_string()),
        DeValue::Table(_) => bail!("'{key}' is a section, and settings stand at the top level"),
        DeValue::Array(_) | DeValue::Datetime(_) => bail!("'{key}' takes one string or number"),
    };
    let is_flag = |c: char| c.is_ascii_alphanumeric() || c == '-';
    ensure!(name != "help" && name.chars().all(is_flag), "unknown setting '{key}'");

    Flags::try_parse_from(["serve", &format!("--{name}={text}")]).map_err(|error| {
        let detail =
            |kind| error.get(kind).map(ToString::to_string).filter(|text| !text.is_empty());
        if error.kind() == ErrorKind::UnknownArgument {
            return match detail(ContextKind::SuggestedArg) {
                Some(flag) => anyhow!("unknown setting '{key}'; did you mean '{}'?", &flag[2..]),
                None => anyhow!("unknown setting '{key}'; `sealkv serve --help` lists them"),
            };
        }
        let choices = detail(ContextKind::ValidValue).map(|all| format!("expected one of {all}"));
        let reason = error.source().map(ToString::to_string).or(choices);
        anyhow!(
            "invalid value '{text}' for '{key}': {}",
            reason.as_deref().unwrap_or("it is empty")
        )
    })
}
