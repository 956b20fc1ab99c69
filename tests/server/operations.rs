//! `sealkv backup`, `restore`, `verify`, `rotate` and `reset-clock`, on development stores.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::process::Signal;
use sealkv_resp::Reply;

use crate::cli::Terminal;
use crate::harness::{
    Client, Home, Server, bulk, error_code, mode, ok, refusal, sealkv, wait_until,
};
use crate::stock_clients::output;

/// A folder in which servers and commands run.
pub struct Site(Home);

impl Site {
    pub fn new() -> Self {
        Self(Home::default())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path(name)
    }

    /// The word `MODE` stands for the flag of the tests' mode.
    pub fn command(&self, words: &str) -> Command {
        let words = words.replace("MODE", &format!("--mode {}", mode()));
        let mut command = sealkv(&words.split_whitespace().collect::<Vec<_>>());
        command.current_dir(self.path(".")).env_remove("SEALKV_PASSWORD");
        command
    }

    /// In `script`, `$0` is sealkv.
    pub fn shell(&self, script: &str) -> Command {
        let mut shell = Command::new("sh");
        shell.args(["-c", script, env!("CARGO_BIN_EXE_sealkv")]).current_dir(self.path("."));
        shell
    }

    /// A server that has loaded its data.
    pub fn serve(&self, flags: &str) -> Server {
        Server::spawn(&mut self.command(&format!("serve --port 0 {flags}")), None)
    }

    #[track_caller]
    pub fn run(&self, words: &str) -> String {
        output(&mut self.command(words))
    }

    #[track_caller]
    pub fn is_refused(&self, words: &str, cause: &str) {
        let line = refusal(&mut self.command(words));
        assert!(line.contains(cause), "{words}: {line}");
    }

    fn names(&self, folder: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(folder)).unwrap();
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
    }

    fn change_a_byte(&self, name: &str) {
        let mut bytes = fs::read(self.path(name)).unwrap();
        let middle = bytes.len() / 2;
        bytes[middle] ^= 1;
        fs::write(self.path(name), bytes).unwrap();
    }

    fn snapshot(&self) -> String {
        self.0.latest("snapshot-").display().to_string()
    }
}

const KEYS: usize = 30_000;

fn filled(site: &Site, flags: &str) -> (Server, Client, String) {
    let server = site.serve(flags);
    let mut client = server.client();
    client.fill(KEYS);
    let port = format!("--port {}", server.port());
    (server, client, port)
}

#[track_caller]
fn assert_whole(client: &mut Client) {
    assert!(client.get_all(KEYS).into_iter().eq((0..KEYS).map(|key| bulk(Client::value(key)))));
}

#[test]
fn a_backup_is_restored_and_the_old_store_is_fenced() {
    let site = Site::new();
    let (_old, mut client, port) = filled(&site, "--dir data --fsync always");
    assert!(site.run(&format!("backup b {port}")).starts_with("Wrote the sealed backup b"));
    assert_eq!(fs::metadata(site.path("b")).unwrap().permissions().mode() & 0o777, 0o600);
    assert!(memchr::memmem::find(&fs::read(site.path("b")).unwrap(), b"value:0").is_none());
    assert_eq!(client.call(&["SET", "later", "1"]), ok());

    let before = site.names(".");
    site.is_refused(
        "restore b --dir no/new MODE",
        "no/new.key is missing; name the one that sealed b with --key-file",
    );
    site.is_refused("restore b --dir new --key-file typo.key MODE", "typo.key is missing");
    fs::write(site.path("mine.key"), format!("sealkv-key-1:{}", "ab".repeat(32))).unwrap();
    site.is_refused("restore b --dir new --key-file mine.key MODE", "wrong key");
    fs::remove_file(site.path("mine.key")).unwrap();
    assert_eq!(site.names("."), before);

    let flags = "--dir new --key-file data.key --witness file:data.witness";
    assert!(
        site.run("restore b --dir twin --key-file data.key MODE")
            .contains("is NOT fenced, since no witness knew it")
    );
    assert_eq!(client.call(&["SET", "later", "1"]), ok());
    let said = site.run(&format!("restore b {flags} MODE"));
    assert!(said.contains("is not in it") && said.contains("The old store is fenced."), "{said}");
    client.send(b"SET later 2\r\n");
    assert_ne!(client.receive(), Some(ok()));

    let new = site.serve(flags);
    assert_whole(&mut new.client());
    assert_eq!(new.client().call(&["GET", "later"]), Reply::Null);
    new.stop(Signal::TERM);
    site.is_refused(&format!("restore b {flags} MODE"), "nothing is overwritten");
}

#[test]
fn a_stale_folder_is_restored_only_with_the_flag() {
    let site = Site::new();
    filled(&site, "--dir data").0.stop(Signal::TERM);
    site.0.copy("data", "copy");
    let server = site.serve("--dir data");
    assert_eq!(server.client().call(&["FLUSHALL"]), ok());
    server.stop(Signal::TERM);

    let flags = "--key-file data.key --witness file:data.witness";
    refusal(&mut site.command(&format!("verify copy {flags} MODE")));
    site.is_refused(&format!("restore copy --dir new {flags} MODE"), "--allow-rollback");
    assert!(!site.path("new").exists());
    site.is_refused("restore copy --dir new --key-file data.key MODE", "file:new.witness");
    site.is_refused("restore data --dir ./data/ MODE", "it is the source too");

    let mut restore = site.command(&format!("restore copy {flags} MODE --allow-rollback"));
    let said = output(restore.arg("--dir=-it's new"));
    let hint = said.trim_end().split_once("Start it with: sealkv ").unwrap().1;
    let mut shell = site.shell(&format!("exec \"$0\" {hint} --port 0"));
    assert_whole(&mut Server::spawn(&mut shell, None).client());
}

#[test]
fn the_advice_for_a_damaged_witness_brings_the_store_back() {
    let site = Site::new();
    filled(&site, "--dir data").0.stop(Signal::TERM);
    fs::write(site.path("data.witness"), "").unwrap();
    site.is_refused("serve --port 0 --dir data", "move the file aside or name another");
    site.run("restore data --dir new --key-file data.key --allow-rollback MODE");
    assert_whole(&mut site.serve("--dir new --key-file data.key").client());
}

#[test]
fn a_backup_overwrites_nothing_and_leaves_nothing_when_it_fails() {
    let site = Site::new();
    let server = site.serve("");
    let port = format!("--port {}", server.port());
    fs::write(site.path("mine"), "precious").unwrap();
    site.is_refused(&format!("backup mine {port}"), "nothing is overwritten");
    site.is_refused(&format!("backup no/such {port}"), "No such file");
    site.is_refused(&format!("backup b {port}"), "start the server with --dir");
    let other = Site::new();
    let (_kept, _, port) = filled(&other, "--dir data");
    let line = refusal(&mut site.shell(&format!("ulimit -f 8 && exec \"$0\" backup b {port}")));
    assert!(line.contains("cannot write b: File too large"), "{line}");
    assert_eq!(site.names("."), ["mine"]);
    assert_eq!(fs::read(site.path("mine")).unwrap(), b"precious");
    site.is_refused("restore mine --dir new MODE", "mine");
    site.is_refused("restore absent --dir new MODE", "absent");
}

#[test]
fn verify_finds_a_changed_byte_in_a_running_store_a_folder_and_a_backup() {
    let site = Site::new();
    let (server, mut client, port) = filled(&site, "--dir data");
    site.run(&format!("backup b {port}"));
    assert!(site.run(&format!("verify {port}")).contains("no damage"));
    site.change_a_byte(&site.snapshot());
    site.is_refused(&format!("verify {port}"), "INTEGRITY");
    assert_eq!(client.call(&["SAVE"]), ok());
    site.run(&format!("verify {port}"));
    site.is_refused(&format!("verify {port} --key-file data.key"), "a folder or a backup");
    server.stop(Signal::TERM);

    for (path, file) in [("data", site.snapshot()), ("b --key-file data.key", "b".into())] {
        site.run(&format!("verify {path} MODE"));
        site.change_a_byte(&file);
        refusal(&mut site.command(&format!("verify {path} MODE")));
    }
    site.is_refused("verify b --key-file data.key MODE", "use another copy of it");
    site.is_refused("restore b --dir new --key-file data.key MODE", "use another copy of it");
    site.is_refused("verify b MODE", "name that with --key-file");
    fs::create_dir(site.path("empty")).unwrap();
    site.is_refused("verify empty MODE", "holds no store");
}

#[test]
fn rotation_keeps_the_data_and_replaces_every_file() {
    for flags in ["", "--dir data"] {
        let site = Site::new();
        let (server, mut client, port) = filled(&site, flags);
        let before = if flags.is_empty() { Vec::new() } else { site.names("data") };
        assert!(site.run(&format!("rotate {port}")).contains("under new keys"));
        assert_whole(&mut client);
        site.run(&format!("verify {port}"));
        if !flags.is_empty() {
            let mut files = before.iter().filter(|name| sealkv_journal::is_store_file(name));
            assert!(files.all(|name| !site.path("data").join(name).exists()));
            server.stop(Signal::KILL);
            assert_whole(&mut site.serve(flags).client());
        }
    }
}

#[test]
fn redis_commands_for_snapshots_make_unsynced_writes_last() {
    let site = Site::new();
    let (server, mut client, port) = filled(&site, "--dir data --fsync no");
    assert_eq!(client.config("appendfsync"), bulk("no"));
    assert_eq!(error_code(&client.call(&["BGSAVE"])), None);
    wait_until(|| client.info("rdb_bgsave_in_progress") == "0");
    assert_eq!(client.info("rdb_changes_since_last_save"), "0");
    let time = client.info("rdb_last_save_time").parse().unwrap();
    assert_eq!(client.call(&["LASTSAVE"]), Reply::Integer(time));
    assert!(site.run(&format!("reset-clock {port}")).starts_with("Set the store's clock to 2"));
    server.stop(Signal::KILL);
    assert_whole(&mut site.serve("--dir data").client());
}

#[test]
fn progress_is_drawn_only_on_a_terminal() {
    let site = Site::new();
    let (_server, _, port) = filled(&site, "--dir data");
    let piped = site.command(&format!("backup a {port}")).output().unwrap();
    assert!(piped.status.success() && piped.stderr.is_empty(), "{piped:?}");
    let mut terminal = Terminal::run(site.command(&format!("backup b {port}")));
    terminal.expect("", &["download  [", "Wrote the sealed backup b"]);
}
