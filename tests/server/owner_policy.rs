//! `sealkv policy`.

use std::fs;

use sealkv_client::ErrorKind;

use crate::harness::wait_until;
use crate::owner::{APP, Owner, PASSWORD};

const POLICY: &str = "policy --allow-simulation --policy policy.toml";
const WEB: &str =
    "\n[users.web]\nPassword = \"web-secret\" # was old-secret\nrules = \"~web:* +get\"\n";

#[test]
fn a_changed_file_is_applied_to_live_connections() {
    let owner = Owner::of(APP);
    let app = owner.client().login("app", PASSWORD).connect_blocking().unwrap();
    assert!(owner.run(POLICY).contains("already has this policy"));

    fs::write(owner.path("policy.toml"), APP.replace("+@all", "+@read") + WEB).unwrap();
    let report = owner.run(POLICY);
    assert!(report.contains("Added the user web") && report.contains("binds the new"), "{report}");
    assert_eq!(app.set("key", "value").unwrap_err().kind(), ErrorKind::Permission);
    let web = owner.client().login("web", "web-secret").connect_blocking().unwrap();
    assert_eq!(web.get("web:1").unwrap(), None);
    assert_eq!(web.get("other").unwrap_err().kind(), ErrorKind::Permission);

    fs::write(owner.path("policy.toml"), APP.replace("+@all", "+nonsense")).unwrap();
    owner.is_refused(POLICY, "policy.toml: line 3");
    fs::write(owner.path("policy.toml"), "").unwrap();
    owner.is_refused(POLICY, "names no user");
    assert_eq!(web.get("web:1").unwrap(), None);
}

#[test]
fn revocation_ends_connections_and_the_file_does_not_bring_the_user_back() {
    let kept = format!("# Ours.\n{APP}").replace('\n', "\r\n");
    let owner = Owner::of(kept.clone() + &WEB.replace('\n', "\r\n"));
    let app = owner.client().login("app", PASSWORD).connect_blocking().unwrap();
    let web = owner.client().login("web", "web-secret").connect_blocking().unwrap();
    owner.is_refused(&format!("{POLICY} --revoke Web"), "its users are: app, web");

    assert!(owner.run(&format!("{POLICY} --revoke web")).contains("Removed web from policy.toml"));
    wait_until(|| !web.is_connected());
    assert_eq!(fs::read_to_string(owner.path("policy.toml")).unwrap(), kept);
    owner.run(POLICY);
    assert_eq!(web.get("web:1").unwrap_err().kind(), ErrorKind::Auth);
    assert!(app.is_connected() && app.ping().is_ok());
}

#[test]
fn revocation_without_the_file_warns() {
    let owner = Owner::of(format!("{APP}{WEB}").replace("users", "Users"));
    let report = owner.run("policy --allow-simulation --credential policy.credential --revoke web");
    assert!(report.contains("warning: applying a policy file that still has web"), "{report}");
    let login = owner.client().login("web", "web-secret").connect_blocking();
    assert_eq!(login.unwrap_err().kind(), ErrorKind::Auth);
    assert!(owner.run(POLICY).contains("Added the user web"));
}

#[test]
fn the_policy_is_shown_without_passwords_or_comments() {
    let owner = Owner::of(format!("hostnames = [ # old-secret\n \"kv\" ]\n{WEB}"));
    let shown =
        "hostnames = [\"kv\"]\n\n[users.web]\n# Password is hidden\nrules = \"~web:* +get\"\n";
    assert_eq!(owner.run(&format!("{POLICY} --show")), shown);
    fs::write(owner.path("policy.toml"), shown).unwrap();
    owner.is_refused(POLICY, "line 3");
}

#[test]
fn only_the_owners_credential_works() {
    let owner = Owner::of(APP);
    let other = "ab".repeat(32);
    owner.is_refused(&format!("{POLICY} --ca-fingerprint {other}"), "contradicts --ca-fingerprint");
    owner
        .is_refused(&format!("{POLICY} --credential policy.toml"), "not a file that `sealkv init`");

    let ca = owner.attested("CA fingerprint").unwrap();
    fs::write(owner.path("guess"), format!("secret = '{other}'\nca-fingerprint = '{ca}'")).unwrap();
    owner.is_refused(&format!("{POLICY} --credential guess --revoke app"), "WRONGPASS");
    assert!(owner.client().login("app", PASSWORD).connect_blocking().is_ok());
}
