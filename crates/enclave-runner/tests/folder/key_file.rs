//! The key file.

use std::fs;

use sealkv_enclave_runner::folder::{Folder, KeyFile};
use sealkv_journal::{Sealer, Storage};
use tempfile::{NamedTempFile, tempdir};

use crate::{mode, names};

const DIGITS: &str = "000102030405060708090a0b0c0d0e0f101112131415161718191a1b1c1d1e1f";

fn read(text: &str) -> Result<Vec<u8>, String> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    let key = KeyFile::read_only(file.path()).map_err(|error| error.to_string());
    key.map(|key| key.fuses().0.to_vec())
        .inspect_err(|error| assert!(error.contains(file.path().to_str().unwrap())))
}

#[test]
fn a_key_is_made_once_and_only_for_an_empty_folder() {
    let root = tempdir().unwrap();
    let (folder, path) = (Folder::open(&root.path().join("d")).unwrap(), root.path().join("d.key"));
    assert!(KeyFile::read_only(&path).is_err());
    let made = KeyFile::open(&path, &folder).unwrap();
    assert_eq!((mode(&path), names(&root)), (0o600, vec!["d".into(), "d.key".into()]));

    folder.create("log-00000001").unwrap();
    let [request, other] = [(); 2].map(|()| made.new_request().unwrap());
    let again = KeyFile::open(&path, &folder).unwrap();
    assert_eq!(again.key(&request).unwrap().key, made.key(&request).unwrap().key);
    assert_ne!(again.key(&other).unwrap().key, made.key(&request).unwrap().key);

    fs::remove_file(&path).unwrap();
    let refusal = KeyFile::open(&path, &folder).unwrap_err().to_string();
    assert!(refusal.contains("d.key is missing") && refusal.contains("put it back"), "{refusal}");
    assert_eq!(names(&root), ["d"]);
}

#[test]
fn a_key_is_read_as_editors_save_it() {
    let line = format!("sealkv-key-1:{DIGITS}");
    for text in [format!("\u{feff}{line}\r\n\r\n"), format!("  {line}"), line.to_uppercase(), line]
    {
        assert_eq!(read(&text), Ok((0..32).collect()));
    }
}

#[test]
fn anything_else_is_refused_without_being_shown() {
    for (text, cause) in [
        (String::new(), "starts with sealkv-key-1:"),
        (DIGITS.into(), "starts with sealkv-key-1:"),
        (format!("sealkv-key-2:{DIGITS}"), "another version"),
        (format!("sealkv-key-1:{}", &DIGITS[2..]), "not 64 hex digits"),
        (format!("sealkv-key-1:{DIGITS}\n").repeat(2), "not 64 hex digits"),
    ] {
        let refusal = read(&text).unwrap_err();
        assert!(refusal.contains(cause) && !refusal.contains("0a0b0c"), "{refusal}");
    }
}
