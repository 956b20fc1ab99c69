//! The folder and the backup file, as the journal meets them.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

use sealkv_enclave_runner::folder::{Folder, default_key_file, default_witness, open_source};
use sealkv_journal::{BACKUP_NAME, File, Storage};
use tempfile::tempdir;

use crate::{mode, names};

fn content(file: &dyn File) -> Vec<u8> {
    let mut bytes = vec![0; file.size().unwrap() as usize];
    file.read_at(0, &mut bytes).unwrap();
    bytes
}

#[test]
fn a_new_folder_and_its_files_are_private_and_other_files_are_not_listed() {
    let root = tempdir().unwrap();
    let dir = root.path().join("a/b/data");
    let folder = Folder::open(&dir).unwrap();
    folder.create("log-00000001").unwrap();
    fs::write(dir.join("notes.txt"), "").unwrap();
    assert_eq!((mode(&dir), mode(dir.join("log-00000001"))), (0o700, 0o600));
    assert_eq!(folder.list().unwrap(), ["log-00000001"]);
    for name in ["../log-00000001", "/log-00000001", "..", ""] {
        assert_eq!(folder.create(name).err().unwrap().kind(), ErrorKind::InvalidInput);
    }
}

#[test]
fn an_open_file_outlives_its_name() {
    let dir = tempdir().unwrap();
    let folder = Folder::open(dir.path()).unwrap();
    let first = folder.create("log-00000001").unwrap();
    first.write_at(0, b"first").unwrap();
    folder.create("log-00000001").unwrap().write_at(0, b"second").unwrap();
    folder.rename("log-00000001", "log-00000002").unwrap();
    let second = folder.open("log-00000002").unwrap();
    folder.remove("log-00000002").unwrap();
    folder.sync().unwrap();
    assert_eq!((content(&*first), content(&*second)), (b"first".into(), b"second".into()));
    assert_eq!(first.read_at(1, &mut [0; 5]).unwrap_err().kind(), ErrorKind::UnexpectedEof);
    assert_eq!(folder.open("log-00000002").err().unwrap().kind(), ErrorKind::NotFound);
}

#[test]
fn a_reservation_leaves_the_length_and_a_cut_gives_it_back() {
    let dir = tempdir().unwrap();
    let file = Folder::open(dir.path()).unwrap().create("log-00000001").unwrap();
    file.write_at(0, b"kept").unwrap();
    file.reserve(4 << 20).unwrap();
    assert_eq!(content(&*file), b"kept");
    file.truncate(4).unwrap();
    assert!(dir.path().join("log-00000001").metadata().unwrap().blocks() * 512 < 1 << 20);
}

#[test]
fn a_folder_has_one_writer_or_any_readers() {
    let dir = tempdir().unwrap();
    let writer = Folder::open(dir.path()).unwrap();
    for second in [Folder::open(&dir.path().join(".")), Folder::read_only(dir.path())] {
        assert!(second.unwrap_err().to_string().contains("in use by another server"));
    }
    drop(writer);
    let _readers = [(); 2].map(|()| Folder::read_only(dir.path()).unwrap());
    assert_eq!(Folder::open(dir.path()).unwrap_err().kind(), ErrorKind::ResourceBusy);
}

#[test]
fn a_source_can_only_be_read() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("log-00000001"), "bytes").unwrap();
    for (path, name) in
        [(dir.path().into(), "log-00000001"), (dir.path().join("log-00000001"), BACKUP_NAME)]
    {
        let (source, is_backup) = open_source(&path).unwrap();
        assert_eq!((source.list().unwrap(), is_backup), (vec![name.into()], name == BACKUP_NAME));
        let file = source.open(name).unwrap();
        assert!(file.write_at(0, b"x").is_err() && file.truncate(0).is_err());
        assert!(source.create("log-00000002").is_err() && source.remove(name).is_err());
        assert!(source.rename(name, "log-00000002").is_err());
        assert_eq!(content(&*file), b"bytes");
    }
    assert!(open_source(&dir.path().join("missing")).is_err());
    assert_eq!(names(&dir), ["log-00000001"]);
}

#[test]
fn the_default_files_lie_beside_the_folder_however_it_is_spelled() {
    let here = env::current_dir().unwrap().canonicalize().unwrap();
    for (dir, key) in [
        ("data", PathBuf::from("data.key")),
        ("data/", "data.key".into()),
        ("data/.", "data.key".into()),
        ("/var/a.b", "/var/a.b.key".into()),
        (".", here.with_added_extension("key")),
        ("src/..", here.with_added_extension("key")),
    ] {
        assert_eq!(default_key_file(Path::new(dir)).unwrap(), key);
        assert_eq!(default_witness(Path::new(dir)).unwrap(), key.with_extension("witness"));
    }
    assert!(default_witness(Path::new("/")).is_err());
}
