//! `--config`.

use std::fs;

use tempfile::NamedTempFile;

use crate::harness::{Home, Server, bulk, refusal, sealkv};

const PLAIN: &str = "# A cache\nmaxmemory = \"8mb\"\nmaxmemory-policy = \"allkeys-lru\"\n";

fn file(content: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, content).unwrap();
    file
}

#[test]
fn a_file_is_read_however_it_was_saved_or_typed() {
    let marked = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
    for content in [
        PLAIN.into(),
        marked.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        marked.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        marked.into_bytes(),
        b"MaxMemory = '8 MiB'\nMAXMEMORY_POLICY = 'AllKeys-LRU'".into(),
        b"maxmemory = 8_388_608\nmaxmemory_policy = 'allkeys_lru'\nthreads = '2'".into(),
        b"maxmemory = 0x800000\nmaxmemory-policy = 'allkeys-lru'\nawait-init = false".into(),
    ] {
        let content: Vec<u8> = content;
        let file = file(content);
        let server = Server::start(&["--config", file.path().to_str().unwrap()]);
        assert_eq!(server.client().config("maxmemory"), bulk("8388608"));
        assert_eq!(server.client().config("maxmemory-policy"), bulk("allkeys-lru"));
    }
}

#[test]
fn a_flag_overrides_the_file() {
    let file = file(format!("{PLAIN}mode = 'sgx'"));
    let path = file.path().to_str().unwrap();
    let server = Server::start(&["--maxmemory", "0", "--config", path, "--mode", "native"]);
    assert_eq!(server.client().config("maxmemory"), bulk("0"));
    assert_eq!(server.client().config("maxmemory-policy"), bulk("allkeys-lru"));
}

#[test]
fn a_tilde_is_the_home_folder() {
    let (here, home) = (Home::default(), Home::default());
    let file = file("dir = '~/data'\nkey-file = '~/key'\nwitness = 'file:~/witness'");
    let mut serve = sealkv(&["serve", "--port", "0", "--config"]);
    serve.arg(file.path()).current_dir(here.path(".")).env("HOME", home.path("."));
    let _server = Server::spawn(&mut serve, None);
    assert!(["data", "key", "witness"].iter().all(|name| home.path(name).exists()));
    assert!(here.files().is_empty());
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (fourth_line, cause) in [
        ("treads = 2", "line 4: unknown setting 'treads'; did you mean 'threads'?"),
        ("requirepass = 'x'", "line 4: unknown setting 'requirepass'"),
        ("help = true", "line 4: unknown setting 'help'"),
        ("'' = 1", "line 4: unknown setting ''"),
        ("port = 70000", "line 4: invalid value '70000' for 'port': expected a whole number"),
        ("index = 'tree'", "line 4: invalid value 'tree' for 'index': expected one of hash"),
        ("arena-file = ''", "line 4: invalid value '' for 'arena-file': it is empty"),
        ("bind = ['127.0.0.1']", "line 4: 'bind' takes one string or number"),
        ("[serve]", "line 4: 'serve' is a section"),
        ("MAXMEMORY = 0", "line 4: 'MAXMEMORY' is already set on line 2"),
        ("trusted-memory = 1gb", "line 4: "),
        ("port 7000", "line 4: "),
        ("fsync = 'no'", "--fsync needs --dir"),
    ] {
        let file = file(format!("{PLAIN}{fourth_line}\n"));
        let line = refusal(sealkv(&["serve", "--port", "0", "--config"]).arg(file.path()));
        assert!(line.contains(cause), "{line}");
    }
}

#[test]
fn a_file_that_cannot_be_read_is_named() {
    let (binary, folder) = (file([0xc3, 0x28]), tempfile::tempdir().unwrap());
    for (path, cause) in [
        (binary.path(), "not text in UTF-8"),
        (folder.path(), "Is a directory"),
        (&folder.path().join("absent.toml"), "No such file"),
    ] {
        let line = refusal(sealkv(&["serve", "--port", "0", "--config"]).arg(path));
        assert!(line.contains(path.to_str().unwrap()) && line.contains(cause), "{line}");
    }
}
