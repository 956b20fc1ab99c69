//! Checks that sealkv works from outside its checkout, in the three ways that users get it.
//!
//! All builds use the debug profile and the project's target folder, so they share their
//! dependencies with the tests. The project's own crates are built anew each time, unoptimised.

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Stdio};

use anyhow::{Context, Result, ensure};

use crate::process::{Run, cargo, command, dependencies, root, target_dir};

pub fn check() -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let repository = format!("file://{}", snapshot()?);
    // The second reuses what the first has built, so the one that could lack a file goes first.
    install_and_try(&scratch.path().join("from-git"), &["--git", &repository, "sealkv"])?;
    install_and_try(&scratch.path().join("from-path"), &["--path", "."])?;
    depend_on_library(&scratch.path().join("dependent"))
}

/// Commits the working tree to a new repository, so that uncommitted changes are checked too.
///
/// Its place and dates are fixed, so that cargo keeps one copy, and builds an unchanged tree once.
pub fn snapshot() -> Result<String> {
    const DATE: &str = "2000-01-01T00:00:00Z";
    let repository = target_dir().join("snapshot.git");
    if repository.exists() {
        fs::remove_dir_all(&repository)?;
    }
    command("git", "init --quiet --bare").arg(&repository).run()?;
    let identity = "-c user.name=xtask -c user.email=xtask@localhost -c commit.gpgsign=false";
    for step in ["add --all", "commit --quiet --no-verify --message snapshot"] {
        command("git", &format!("{identity} {step}"))
            .env("GIT_DIR", &repository)
            .env("GIT_WORK_TREE", root())
            .envs([("GIT_AUTHOR_DATE", DATE), ("GIT_COMMITTER_DATE", DATE)])
            .env_remove("GIT_INDEX_FILE")
            .run()?;
    }
    Ok(repository.display().to_string())
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn install_and_try(prefix: &Path, source: &[&str]) -> Result<()> {
    let mut install = cargo("install --quiet --debug --locked --root");
    install.arg(prefix).arg("--target-dir").arg(target_dir());
    for name in dependencies("")?.iter().filter(|name| name.starts_with("sealkv")) {
        install.arg(format!("--config=profile.dev.package.{name}.opt-level=0"));
    }
    install.args(source).run()?;

    let sealkv = prefix.join("bin/sealkv");
    let mut serve = command(&sealkv, "serve --port 0");
    let mut server = KillOnDrop(serve.current_dir(prefix).stdout(Stdio::piped()).spawn()?);
    let mut lines = BufReader::new(server.0.stdout.take().context("no output")?).lines();
    let ready = lines.find_map(|line| line.ok().filter(|line| line.starts_with("Ready")));
    let ready = ready.context("the installed server did not start")?;
    let port = ready.rsplit(':').next().unwrap_or_default();

    command(&sealkv, &format!("cli --port {port} SET greeting hello")).read()?;
    let reply = command(&sealkv, &format!("cli --port {port} GET greeting")).read()?;
    ensure!(reply == "hello\n", "the installed server answered {reply:?}");
    Ok(())
}

const DEPENDENT_MAIN: &str = r#"
fn main() -> Result<(), Box<dyn std::error::Error>> {
    let store = sealkv::Store::new()?;
    store.put("greeting", "hello")?;
    print!("{}", String::from_utf8(store.get("greeting")?.unwrap_or_default())?);
    Ok(())
}
"#;

fn depend_on_library(folder: &Path) -> Result<()> {
    let manifest = format!(
        "[package]\nname = \"dependent\"\nedition = \"2024\"\n\n[workspace]\n\n\
         [dependencies]\nsealkv = {{ path = {:?}, default-features = false }}\n",
        root()
    );
    fs::create_dir_all(folder.join("src"))?;
    fs::write(folder.join("Cargo.toml"), manifest)?;
    fs::write(folder.join("src/main.rs"), DEPENDENT_MAIN)?;
    fs::copy(root().join("Cargo.lock"), folder.join("Cargo.lock"))?;

    eprintln!("$ cargo run, in a crate that depends on sealkv");
    let mut run = cargo("run --quiet --manifest-path");
    let output = run.arg(folder.join("Cargo.toml")).arg("--target-dir").arg(target_dir()).read()?;
    ensure!(output == "hello", "a crate that depends on sealkv printed {output:?}");
    Ok(())
}
