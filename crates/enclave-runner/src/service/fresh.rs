//! What a start makes before there is a store, so that a refused start or restore leaves none of it.

use std::fs;
use std::io;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use sealkv_journal::{File, Storage};

use crate::folder::KeyFile;

/// An empty folder whose new key is written just before its first file, and so only for a store.
pub(super) struct Unkeyed {
    folder: Arc<dyn Storage>,
    key: KeyFile,
    path: PathBuf,
    is_saved: Mutex<bool>,
}

impl Unkeyed {
    pub fn new(folder: Arc<dyn Storage>, key: KeyFile, path: PathBuf) -> Self {
        Self { folder, key, path, is_saved: Mutex::new(false) }
    }

    /// Removes the key file, if this made it and it opens nothing.
    fn take_back(&self) {
        let mut is_saved = self.is_saved.lock().unwrap_or_else(PoisonError::into_inner);
        if *is_saved && self.folder.list().is_ok_and(|names| names.is_empty()) {
            *is_saved = fs::remove_file(&self.path).is_err();
        }
    }
}

impl Storage for Unkeyed {
    fn list(&self) -> io::Result<Vec<String>> {
        self.folder.list()
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn File>> {
        self.folder.open(name)
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn File>> {
        let mut is_saved = self.is_saved.lock().unwrap_or_else(PoisonError::into_inner);
        if !*is_saved && !self.key.save(&self.path)? {
            let path = self.path.display();
            return Err(io::Error::other(format!(
                "another process has made the key file {path} meanwhile; start again"
            )));
        }
        *is_saved = true;
        self.folder.create(name)
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.folder.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.folder.remove(name)
    }

    fn sync(&self) -> io::Result<()> {
        self.folder.sync()
    }
}

/// What this process has made. It is removed on drop, unless it is kept or holds a store's file.
#[derive(Default)]
pub(super) struct Fresh {
    pub arena_file: Option<PathBuf>,
    pub key: Option<Arc<Unkeyed>>,
    /// Deepest first.
    pub folders: Vec<PathBuf>,
    /// Its lock keeps other servers out until all is removed.
    pub locked: Option<Arc<dyn Storage>>,
}

impl Fresh {
    pub fn keep(mut self) {
        (self.arena_file, self.key, self.folders) = Default::default();
    }
}

impl Drop for Fresh {
    fn drop(&mut self) {
        self.arena_file.iter().for_each(|path| drop(fs::remove_file(path)));
        self.key.iter().for_each(|key| key.take_back());
        self.folders.iter().for_each(|path| drop(fs::remove_dir(path)));
    }
}
