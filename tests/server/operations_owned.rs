//! An owned store with a folder: its charter, its recovery key, and the owner's operations.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use rustix::process::Signal;

use crate::harness::{Etcd, Server, mode, openssl};
use crate::operations::Site;
use crate::owner::{APP, PASSWORD};
use crate::stock_clients::output;

const AS_OWNER: &str = "--credential policy.credential --allow-simulation";

fn at(server: &Server) -> String {
    format!("--port {}", server.port())
}

/// After `init`, with what that printed.
fn owned(settings: &str) -> (Site, Server, String) {
    let site = Site::new();
    fs::write(site.path("policy.toml"), format!("{settings}\n{APP}")).unwrap();
    let server = site.serve("--dir data --await-init");
    let said = site.run(&format!("init {} --policy policy.toml --allow-simulation", at(&server)));
    (site, server, said)
}

/// Sends a command as the user `app`, to the store whose CA the credential names.
fn ask(site: &Site, server: &Server, command: &str) -> String {
    let credential = fs::read_to_string(site.path("policy.credential")).unwrap();
    let ca = credential.split("ca-fingerprint = \"").nth(1).unwrap();
    let login =
        format!("--allow-simulation --ca-fingerprint {} --user app -a {PASSWORD}", &ca[..64]);
    site.run(&format!("cli {} {login} {command}", at(server)))
}

#[test]
fn init_saves_a_recovery_key_and_says_what_is_missing_against_rollback() {
    let (site, server, said) = owned("");
    assert!(said.contains("recovery key to policy.recovery-key"), "{said}");
    let mode = fs::metadata(site.path("policy.recovery-key")).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let attested = site.run(&format!("attest {} --allow-simulation", at(&server)));
    assert!(attested.contains("fsync everysec, file witness"), "{attested}");
    for text in [said, attested] {
        assert!(text.contains("not always") && text.contains("not a remote etcd"), "{text}");
    }

    fs::write(site.path("policy.toml"), format!("fsync = 'always'\nstrict-reads = true\n{APP}"))
        .unwrap();
    let said = site.run(&format!("policy {} --policy policy.toml --allow-simulation", at(&server)));
    assert!(!said.contains("not always") && said.contains("not a remote etcd"), "{said}");
    let attested = site.run(&format!("attest {} --allow-simulation", at(&server)));
    assert!(attested.contains("fsync always, file witness, strict reads"), "{attested}");
    assert_eq!(ask(&site, &server, "EXISTS k"), "0\n");
}

#[test]
fn init_sends_nothing_unless_the_recovery_key_has_a_place() {
    let site = Site::new();
    fs::write(site.path("policy.toml"), APP).unwrap();
    fs::write(site.path("policy.recovery-key"), "another store's").unwrap();
    let (server, in_memory) = (site.serve("--dir data"), site.serve(""));
    let init = "init --policy policy.toml --allow-simulation";
    site.is_refused(&format!("{init} {}", at(&server)), "a recovery key is never overwritten");
    site.is_refused(&format!("{init} {} --recovery-key no/such", at(&server)), "nothing was sent");
    site.is_refused(&format!("{init} {} --recovery-key k", at(&in_memory)), "in memory only");
    assert!(!site.path("policy.credential").exists());
    site.run(&format!("{init} {} --recovery-key k", at(&server)));
    assert_eq!(fs::read(site.path("policy.recovery-key")).unwrap(), b"another store's");
}

#[test]
fn an_owned_store_outlives_kill_9_and_refuses_flags_against_its_policy() {
    let (site, server, _) = owned("fsync = 'always'");
    ask(&site, &server, "SET token 1");
    server.stop(Signal::KILL);
    site.is_refused("serve --port 0 --dir data --fsync no", "without --fsync");
    site.is_refused("serve --port 0 --dir data --witness file:other", "/other)");
    for flags in
        ["--dir data", "--dir data --await-init --fsync always --witness file:data.witness"]
    {
        assert_eq!(ask(&site, &site.serve(flags), "GET token"), "1\n");
    }
    for entry in fs::read_dir(site.path("data")).unwrap() {
        let bytes = fs::read(entry.unwrap().path()).unwrap();
        assert!(memchr::memmem::find(&bytes, PASSWORD.as_bytes()).is_none());
    }
}

#[test]
fn operations_on_an_owned_store_take_its_credential() {
    let (site, server, _) = owned("");
    for words in ["rotate", "verify", "reset-clock", "backup b"] {
        let command = format!("{words} {}", at(&server));
        site.is_refused(&command, "--credential");
        site.is_refused(&format!("{command} --allow-simulation"), "--credential");
        site.is_refused(&format!("{command} --credential policy.credential"), "--allow-simulation");
        site.run(&format!("{command} {AS_OWNER}"));
    }
}

#[test]
fn the_recovery_key_moves_a_store_to_another_machine() {
    let (site, old, _) = owned("");
    ask(&site, &old, "SET k older");
    site.run(&format!("backup older {} {AS_OWNER}", at(&old)));
    ask(&site, &old, "SET k newer");
    site.run(&format!("backup newer {} {AS_OWNER}", at(&old)));
    old.stop(Signal::TERM);
    let key = "--recovery-key policy.recovery-key";

    let swapped = site.serve("--restore-from older --dir swapped");
    site.is_refused(
        &format!("restore newer {} {AS_OWNER} {key}", at(&swapped)),
        "not the same as your copy",
    );

    let restoring = site.serve("--restore-from newer --dir new");
    let restore = format!("restore newer {}", at(&restoring));
    site.is_refused(&format!("{restore} {AS_OWNER}"), "key");
    site.is_refused(
        &format!("{restore} --credential policy.credential {key}"),
        "--allow-simulation",
    );
    site.is_refused(
        &format!("{restore} {AS_OWNER} --recovery-key policy.credential"),
        "it is a credential, not a recovery key",
    );
    site.is_refused(&format!("{restore} --credential policy.recovery-key"), "it is a recovery key");
    assert!(restoring.notice.contains("new.key is missing") && !site.path("new.key").exists());
    swapped.stop(Signal::TERM);
    assert!(!site.path("swapped").exists() && !site.path("swapped.key").exists());
    assert!(site.run(&format!("{restore} {AS_OWNER} {key}")).contains("Restored the store"));
    drop(restoring);
    let new = site.serve("--dir new");
    assert_eq!(ask(&site, &new, "GET k"), "newer\n");

    // The same key opens what the restored store writes.
    site.run(&format!("backup newest {} {AS_OWNER}", at(&new)));
    site.run(&format!("restore newest --dir third MODE {AS_OWNER} {key}"));
    assert_eq!(ask(&site, &site.serve("--dir third"), "GET k"), "newer\n");
}

#[test]
fn the_hosts_key_alone_restores_no_owned_store() {
    let (site, server, _) = owned("");
    site.run(&format!("backup b {} {AS_OWNER}", at(&server)));
    site.is_refused("restore b --dir new --key-file data.key MODE", "--credential");
    if mode() != "native" {
        let restore = format!("restore b --dir new --key-file data.key {AS_OWNER}");
        site.is_refused(&restore, "add --mode emulated");
    }
    site.run(&format!("restore b --dir new --key-file data.key MODE {AS_OWNER}"));
}

#[test]
fn the_host_places_a_file_witness_that_the_policy_gives_no_path() {
    let (site, old, _) = owned("");
    ask(&site, &old, "SET k v");
    site.run(&format!("backup b {} {AS_OWNER}", at(&old)));
    old.stop(Signal::TERM);
    let flags = "--dir new --key-file data.key --witness file:data.witness";
    let said = site.run(&format!("restore b {flags} MODE {AS_OWNER}"));
    assert!(said.contains("The old store is fenced."), "{said}");
    site.is_refused("serve --port 0 --dir data", "(the witness is file:data.witness)");

    let new = site.serve(flags);
    fs::write(site.path("policy.toml"), format!("fsync = 'always'\n{APP}")).unwrap();
    site.run(&format!("policy {} --policy policy.toml {AS_OWNER}", at(&new)));
    new.stop(Signal::KILL);
    assert_eq!(ask(&site, &site.serve(flags), "GET k"), "v\n");
}

#[test]
fn a_client_certificate_that_etcd_no_longer_takes_is_renewed_running_or_stopped() {
    let Some(mut etcd) = Etcd::start() else { return };
    let [ca, stranger] = ["ca.pem", "stranger.pem"].map(|it| fs::read(etcd.file(it)).unwrap());
    let settings = |etcd: &Etcd, client: &str| {
        let [url, ca, client] = [etcd.url.clone(), etcd.file("ca.pem"), etcd.file(client)];
        format!(
            "fsync = 'always'\nwitness = 'etcd:{url}'\nwitness-ca = '{ca}'\n\
             witness-cert = '{client}.pem'\nwitness-key = '{client}.key'\n"
        )
    };
    let trust = |etcd: &mut Etcd, pem: &[u8]| {
        fs::write(etcd.file("ca.pem"), pem).unwrap();
        etcd.restart();
    };
    let both = [&ca[..], &stranger].concat();
    trust(&mut etcd, &both);
    let (site, server, _) = owned(&settings(&etcd, "stranger"));
    for client in ["client", "stranger"] {
        fs::write(site.path(&format!("{client}.toml")), settings(&etcd, client) + APP).unwrap();
    }
    let apply = |server: &Server, client: &str| {
        site.run(&format!("policy {} --policy {client}.toml {AS_OWNER}", at(server)))
    };
    trust(&mut etcd, &ca);
    let write = format!("cli {} --allow-simulation --user app -a {PASSWORD} SET k 0", at(&server));
    let failed = site.command(&write).output().unwrap();
    assert!(format!("{failed:?}").contains("UNCONFIRMED"), "{failed:?}");
    apply(&server, "client");
    ask(&site, &server, "SET k 1");
    server.stop(Signal::KILL);

    let server = site.serve("--dir data");
    trust(&mut etcd, &both);
    apply(&server, "stranger");
    server.stop(Signal::TERM);
    trust(&mut etcd, &ca);
    site.is_refused("serve --port 0 --dir data", "its owner runs `sealkv restore DIR --dir NEW");
    let flags = "--dir new --key-file data.key";
    site.run(&format!("restore data {flags} --policy client.toml MODE {AS_OWNER}"));
    assert_eq!(ask(&site, &site.serve(flags), "GET k"), "1\n");
}

#[test]
fn a_certificate_of_version_1_is_named_with_its_line() {
    let site = Site::new();
    for words in [
        "req -new -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /O=a -keyout key -out csr",
        "x509 -req -in csr -signkey key -out v1.pem",
        "req -x509 -key key -subj /CN=ca -out ca.pem",
    ] {
        let Some(mut openssl) = openssl(words) else { return };
        assert!(openssl.current_dir(site.path(".")).output().unwrap().status.success());
    }
    let mut show = openssl("x509 -text -in v1.pem").unwrap();
    if !output(show.current_dir(site.path("."))).contains("Version: 1") {
        return eprintln!("skipped: this openssl makes no certificate of version 1");
    }
    let url = "etcd:https://127.0.0.1:1";
    let files = "witness-ca = 'ca.pem'\nwitness-cert = 'v1.pem'\nwitness-key = 'key'";
    fs::write(site.path("policy.toml"), format!("witness = '{url}'\n{files}\n{APP}")).unwrap();
    let cause = "etcd's client certificate is of X.509 version 1";
    let server = site.serve("--await-init");
    site.is_refused(
        &format!("init {} --policy policy.toml --allow-simulation", at(&server)),
        &format!("line 3: 'witness-cert' is invalid: {cause}"),
    );
    let flags = "--witness-ca ca.pem --witness-cert v1.pem --witness-key key";
    site.is_refused(
        &format!("serve --port 0 --dir data --witness {url} {flags}"),
        &format!("v1.pem: {cause}"),
    );
}

#[test]
fn a_policy_seals_the_pem_files_that_it_names_and_a_restore_fences_through_etcd() {
    let Some(etcd) = Etcd::start() else { return };
    let site = Site::new();
    fs::create_dir(site.path("owner")).unwrap();
    let read = |name: &str| fs::read_to_string(etcd.file(name)).unwrap();
    fs::write(site.path("owner/ca.pem"), read("ca.pem").replace('\n', "\r\n")).unwrap();
    fs::write(site.path("owner/both.pem"), read("client.key") + &read("client.pem")).unwrap();
    let write_policy = |witness: &str, key: &str| {
        let files =
            format!("witness_CA = 'ca.pem'\nwitness-cert = 'both.pem'\nwitness-key = '{key}'");
        let policy = format!("fsync = 'always'\nwitness = 'etcd:{witness}'\n{files}\n{APP}");
        fs::write(site.path("owner/policy.toml"), policy).unwrap();
    };
    let server = site.serve("--dir data --await-init");
    let with_policy = format!("{} --policy owner/policy.toml {AS_OWNER}", at(&server));
    for (key, cause) in
        [("absent", "line 5: 'witness-key': cannot use absent"), ("ca.pem", "holds no private key")]
    {
        write_policy(&etcd.url, key);
        site.is_refused(&format!("init {with_policy}"), cause);
    }
    write_policy(&etcd.url, "both.pem");
    let said = site.run(&format!("init {with_policy}"));
    assert!(!said.contains("Not proof against rollback"), "{said}");
    let shown = site.run(&format!("policy {with_policy} --show"));
    assert!(shown.contains("BEGIN CERTIFICATE") && shown.contains("# witness-key is hidden"));
    assert!(!shown.contains(read("client.key").lines().nth(1).unwrap()));

    // Another key is another witness. The one it has, spelled in full, is a new route.
    write_policy(&format!("{}/other", etcd.url), "both.pem");
    site.is_refused(&format!("policy {with_policy}"), "another witness");
    write_policy(&format!("{}/sealkv/witness", etcd.url), "both.pem");
    site.run(&format!("policy {with_policy}"));
    ask(&site, &server, "SET token 1");
    server.stop(Signal::KILL);

    fs::remove_dir_all(site.path("owner")).unwrap();
    let server = site.serve("--dir data");
    site.run(&format!("backup b {} {AS_OWNER}", at(&server)));
    server.stop(Signal::TERM);
    site.run(&format!("restore b --dir new MODE {AS_OWNER} --recovery-key policy.recovery-key"));
    assert_eq!(ask(&site, &site.serve("--dir new"), "GETDEL token"), "1\n");
    site.is_refused("serve --port 0 --dir data", "witness");
}
