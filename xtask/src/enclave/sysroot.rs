//! The standard library of the SGX target: rustup's where it is installed, or else one built here
//! from conda-forge's copy of the compiler's sources.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::TARGET;
use super::image::{remap, remap_crates};
use crate::cache::{install_once, user_cache};
use crate::peers::{conda, conda_create};
use crate::process::{Run, cargo, command};

const UNWIND_SOURCES: [&str; 6] = [
    "libunwind.cpp",
    "UnwindLevel1.c",
    "UnwindLevel1-gcc-ext.c",
    "UnwindRustSgx.c",
    "UnwindRegistersRestore.S",
    "UnwindRegistersSave.S",
];

const UNWIND_FLAGS: &str = "-c -O2 -fPIC -fvisibility=hidden -funwind-tables -fno-stack-protector \
    -ffreestanding -fexceptions -U_FORTIFY_SOURCE -D_FORTIFY_SOURCE=0 -DRUST_SGX=1 \
    -D__NO_STRING_INLINES -D__NO_MATH_INLINES -D_LIBUNWIND_IS_BAREMETAL -D_LIBUNWIND_IS_NATIVE_ONLY \
    -D_LIBUNWIND_DISABLE_VISIBILITY_ANNOTATIONS -DNDEBUG -Iinclude";

/// The folder for `--sysroot`, or `None` if the toolchain has the target.
pub fn private() -> Result<Option<PathBuf>> {
    let libraries = command("rustc", "--print target-libdir --target").arg(TARGET).read()?;
    if Path::new(libraries.trim()).is_dir() {
        return Ok(None);
    }
    let compiler = command("rustc", "--version").read()?;
    let version = compiler.split(' ').nth(1).context("rustc gave no version")?;
    let folder = user_cache()?.join(format!("sysroot-{version}"));
    install_once(&folder, &format!("{compiler}{UNWIND_FLAGS}"), || build(&folder, version))
        .with_context(|| {
            format!("cannot build the target; `rustup target add {TARGET}` installs it")
        })?;
    Ok(Some(folder))
}

fn build(sysroot: &Path, version: &str) -> Result<()> {
    let manager = conda().context("there is no micromamba, mamba or conda to fetch its sources")?;
    let scratch = sysroot.join("scratch");
    let (sources, libraries) = (scratch.join("src"), sysroot.join("lib/rustlib").join(TARGET));
    let libraries = libraries.join("lib");
    fs::create_dir_all(&libraries)?;
    conda_create(&manager, &sources).args(["--no-deps", &format!("rust-src={version}")]).run()?;
    let sources = sources.join("lib/rustlib/src/rust");
    build_unwinder(&sources.join("src/llvm-project/libunwind"), &libraries)?;

    fs::write(scratch.join("lib.rs"), "")?;
    let manifest =
        "[package]\nname = \"empty\"\nedition = \"2024\"\n[lib]\npath = \"lib.rs\"\n[workspace]";
    fs::write(scratch.join("Cargo.toml"), manifest)?;
    let flags = [
        "-Zforce-unstable-if-unmarked".into(),
        "-Cembed-bitcode=yes".into(),
        format!("-Lnative={}", libraries.display()),
        remap(&sources, "/rust"),
    ];
    let flags = [remap_crates()?, flags.into()].concat();
    cargo("build --quiet --release -Zbuild-std=std,panic_unwind --target")
        .args([TARGET, "--manifest-path"])
        .arg(scratch.join("Cargo.toml"))
        .env("CARGO_TARGET_DIR", scratch.join("target"))
        .env("RUSTC_BOOTSTRAP", "1")
        .env("__CARGO_TESTS_ONLY_SRC_ROOT", sources.join("library"))
        .env("CARGO_ENCODED_RUSTFLAGS", flags.join("\x1f"))
        .run()?;
    for entry in fs::read_dir(scratch.join("target").join(TARGET).join("release/deps"))? {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if (name.ends_with(".rlib") || name.ends_with(".rmeta")) && !name.starts_with("libempty") {
            fs::copy(entry.path(), libraries.join(name))?;
        }
    }
    Ok(fs::remove_dir_all(scratch)?)
}

fn build_unwinder(sources: &Path, libraries: &Path) -> Result<()> {
    let mut archive = command("ar", "crsD");
    archive.current_dir(sources).arg(libraries.join("libunwind.a"));
    for file in UNWIND_SOURCES {
        let mut compile = command("gcc", UNWIND_FLAGS);
        if file.ends_with(".cpp") {
            compile.args(["-std=c++17", "-nostdinc++", "-fno-exceptions", "-fno-rtti"]);
        }
        let object = format!("{file}.o");
        compile.current_dir(sources).args([&format!("src/{file}"), "-o", &object]);
        compile.read().context("libunwind needs gcc and g++ (on Debian, build-essential)")?;
        archive.arg(object);
    }
    archive.run()
}
