//! A temporary folder in which servers keep their stores, with all that lies beside them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use tempfile::TempDir;

use super::{Server, refusal, sealkv};

/// Servers run in it, so flags can name its files by relative paths. The store is `data`.
pub struct Home(TempDir);

impl Default for Home {
    fn default() -> Self {
        Self(tempfile::tempdir().unwrap())
    }
}

impl Home {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// `sealkv serve --dir data` on a free port. A flag among `flags` overrides an earlier one.
    pub fn command(&self, flags: &str) -> Command {
        let mut command = sealkv(&["serve", "--port", "0", "--dir", "data"]);
        command.args(flags.split_whitespace()).current_dir(&self.0);
        command
    }

    pub fn start(&self, flags: &str) -> Server {
        Server::spawn(&mut self.command(flags), None)
    }

    /// The same, with standard error going to the file `errors`.
    pub fn start_logged(&self, flags: &str) -> Server {
        Server::spawn(self.command(flags).stderr(File::create(self.path("errors")).unwrap()), None)
    }

    pub fn errors(&self) -> String {
        fs::read_to_string(self.path("errors")).unwrap()
    }

    /// Checks that `command` is refused with all of `words`, and changes no file here.
    #[track_caller]
    pub fn refuses(&self, command: &mut Command, words: &[&str]) {
        let before = self.files();
        let line = refusal(command);
        assert!(words.iter().all(|word| line.contains(word)), "{words:?} are not in: {line}");
        assert!(self.files() == before, "a refusal changed a file: {line}");
    }

    /// Every file here, with its bytes.
    pub fn files(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        fn walk(path: &Path) -> Vec<(PathBuf, Vec<u8>)> {
            match path.read_dir() {
                Ok(entries) => entries.flat_map(|entry| walk(&entry.unwrap().path())).collect(),
                Err(_) => vec![(path.into(), fs::read(path).unwrap())],
            }
        }
        walk(self.0.path()).into_iter().collect()
    }

    /// The last file in `data` whose name starts with `prefix`.
    pub fn latest(&self, prefix: &str) -> PathBuf {
        let entries = self.path("data").read_dir().unwrap().map(Result::unwrap);
        let named = entries.filter(|entry| entry.file_name().to_str().unwrap().starts_with(prefix));
        named.map(|entry| entry.path()).max().unwrap()
    }

    /// Makes the folder `to` a copy of the folder `from`.
    pub fn copy(&self, from: &str, to: &str) {
        let _ = fs::remove_dir_all(self.path(to));
        copy_tree(&self.path(from), &self.path(to));
    }

    /// Starts the store, sets `count` keys, and stops it cleanly.
    pub fn fill(&self, flags: &str, count: usize) {
        let server = self.start(flags);
        server.client().fill(count);
        assert!(server.stop(Signal::TERM).0.success());
    }
}

/// Copies a file, or a folder with all that is in it.
pub fn copy_tree(from: &Path, to: &Path) {
    let Ok(entries) = from.read_dir() else { return fs::copy(from, to).map(drop).unwrap() };
    fs::create_dir_all(to).unwrap();
    for entry in entries.map(Result::unwrap) {
        copy_tree(&entry.path(), &to.join(entry.file_name()));
    }
}
