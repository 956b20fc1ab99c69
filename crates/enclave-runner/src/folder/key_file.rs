//! The file that stands in for the CPU's secret where there is no SGX.
//!
//! It is one line of text, so that a secrets manager can hold it: `sealkv-key-1:` and 64 hex digits.

use std::fmt;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use rustix::fs::OFlags;
use sealkv_journal::{Sealer, SealingKey, Storage};
use sealkv_sealing::Versions;
use sealkv_sealing::software::Fuses;
use zeroize::Zeroizing;

use super::{NewFile, create_whole, open_regular};

const NAME: &str = "sealkv-key-";
const VERSION: &str = "1";
const MAX_LEN: usize = 1024;

/// The [`Sealer`] of native mode and of the library. Whoever reads its file can open the store.
#[derive(Clone)]
pub struct KeyFile(Fuses);

impl KeyFile {
    /// Reads the key at `path`. If there is none and `folder` holds no store, it makes one.
    ///
    /// # Errors
    /// It is missing for a store that exists, is not a key file, or cannot be read or made.
    pub fn open(path: &Path, folder: &dyn Storage) -> io::Result<Self> {
        let key = match read(path) {
            Err(error) if error.kind() == ErrorKind::NotFound && folder.list()?.is_empty() => {
                // If another process was quicker, its key is the one that is read.
                Self::draw(path)?.save(path)?;
                read(path)
            }
            outcome => outcome,
        };
        key.map_err(|error| unusable(path, &error))
    }

    /// Reads the key at `path`, and never makes one.
    ///
    /// # Errors
    /// It is missing, is not a key file, or cannot be read.
    pub fn read_only(path: &Path) -> io::Result<Self> {
        read(path).map_err(|error| unusable(path, &error))
    }

    /// A new key that is in no file yet, if [`KeyFile::save`] could put it at `path`.
    pub(crate) fn draw(path: &Path) -> io::Result<Self> {
        match NewFile::create(path) {
            Err(error) if !path.exists() => return Err(named("cannot make", path, &error)),
            _ => {}
        }
        let mut secret = Zeroizing::new([0; 32]);
        getrandom::fill(&mut *secret).map_err(|error| io::Error::other(error.to_string()))?;
        Ok(Self(Fuses(secret)))
    }

    /// Returns false if `path` exists.
    pub(crate) fn save(&self, path: &Path) -> io::Result<bool> {
        let digits = Zeroizing::new(hex::encode(&self.0.0[..]));
        let line = Zeroizing::new([NAME, VERSION, ":", &digits, "\n"].concat());
        create_whole(path, line.as_bytes()).map_err(|error| named("cannot make", path, &error))
    }

    /// The secret, for the emulator's EGETKEY.
    #[must_use]
    pub fn fuses(&self) -> &Fuses {
        &self.0
    }
}

fn named(failure: &str, path: &Path, error: &io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("{failure} the key file {}: {error}", path.display()))
}

fn unusable(path: &Path, error: &io::Error) -> io::Error {
    if error.kind() != ErrorKind::NotFound {
        return named("cannot use", path, error);
    }
    let reason = format!(
        "the key file {} is missing, and a new key would not open this store; put it back, name \
         the right one, or restore the store with its recovery key",
        path.display()
    );
    io::Error::new(ErrorKind::NotFound, reason)
}

fn read(path: &Path) -> io::Result<KeyFile> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * MAX_LEN));
    open_regular(path, OFlags::RDONLY)?.take(MAX_LEN as u64 + 1).read_to_end(&mut bytes)?;
    parse(&mut bytes).map(KeyFile).map_err(|reason| io::Error::new(ErrorKind::InvalidData, reason))
}

fn parse(bytes: &mut [u8]) -> Result<Fuses, &'static str> {
    const FOREIGN: &str = "it is not one line of UTF-8 that starts with sealkv-key-1:; name \
        another file, or a new path for a new store";
    bytes.make_ascii_lowercase();
    let text = str::from_utf8(bytes).ok().filter(|text| text.len() <= MAX_LEN).ok_or(FOREIGN)?;
    let fields = text.trim_start_matches('\u{feff}').trim().strip_prefix(NAME);
    let (version, digits) = fields.and_then(|fields| fields.split_once(':')).ok_or(FOREIGN)?;
    if version != VERSION {
        return Err("it is of another version than 1; use the sealkv that made it");
    }
    let mut secret = Zeroizing::new([0; 32]);
    hex::decode_to_slice(digits.trim_start(), &mut *secret)
        .map_err(|_| "it is damaged, as its key is not 64 hex digits; put a good copy back")?;
    Ok(Fuses(secret))
}

impl Sealer for KeyFile {
    fn fill_random(&self, bytes: &mut [u8]) -> Result<(), String> {
        getrandom::fill(bytes).map_err(|error| format!("the system gave no random bytes: {error}"))
    }

    /// Its versions are the lowest, so an emulated enclave can take the store over.
    fn new_request(&self) -> Result<Vec<u8>, String> {
        let mut key_id = [0; 32];
        self.fill_random(&mut key_id)?;
        Ok(Versions::default().request(&key_id))
    }

    fn key(&self, request: &[u8]) -> Result<SealingKey, String> {
        self.0.native_key(request)
    }
}

impl fmt::Debug for KeyFile {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KeyFile").finish_non_exhaustive()
    }
}
