//! Reading a policy.

use sealkv_server::{MAX_POLICY_LEN, Policy};

use super::{APP, Owner};
use crate::host::Host;

#[test]
fn a_policy_is_read_as_people_write_it() {
    let spelled = "\u{feff}MaxMemory = '1.5 GB'\r\nmaxmemory_policy = 'AllKeys-LRU'\r\nhostnames = 'KV.example.org'\r\n\
                   [Users.app]\r\nPassword = \"{{{{{{[[[x\"\r\nrules = ['ON', '~app:* &*', '+@ALL -@pubsub -Client|Id', '( %R~* +get )']\r\n";
    assert_eq!(Policy::parse(spelled).err(), None);
}

#[test]
fn a_bad_policy_names_line_and_cause_and_never_a_password() {
    let user = |lines: &str| format!("[users.app]\n{lines}");
    let rules = |rules: &str| user(&format!("password = 'hunter2'\nrules = '{rules}'"));
    for (policy, expected) in [
        (user("password = hunter2"), "line 2: "),
        (user("password = 12345"), "line 2: 'password' must be a string"),
        (user("password = ''"), "line 2: 'password' is empty"),
        (user("password = 'hunter2'"), "line 1: 'app' needs rules"),
        (user("rules = '+@all'"), "line 1: 'app' needs either a password or a certificate"),
        (
            user("certificate = 'client.pem'"),
            "line 2: 'certificate' must be a certificate's SHA-256",
        ),
        (format!("{APP}plaintext = true"), "line 4: 'plaintext' is no setting of a user"),
        (format!("{APP}PASSWORD = 'hunter2'"), "line 4: 'PASSWORD' is set twice"),
        (rules("~* >hunter2"), "rule 2: a user's secret is set by"),
        (rules("hunter2"), "rule 1: it is not a rule"),
        (rules("+json.get"), "this version has no command 'json.get'"),
        (rules("+@everything"), "there is no category '@everything'"),
        (rules("~* ~app:*"), "would limit nothing"),
        (rules("%X~a"), "a key pattern starts with"),
        (rules("(+get"), "never closed"),
        ("[users.'a b']".into(), "is no user name"),
        ("plaintext = 'false'".into(), "must be true or false"),
        ("maxmemory = '1m'".into(), "at least 1mb"),
        ("maxclients = -1".into(), "out of range"),
        ("\nmaxmemory-policy = 'allkeys-lru'".into(), "line 2: eviction needs 'maxmemory' too"),
        ("hostnames = ['ok.example', 'kv:6379']".into(), "in place 2"),
        (format!("a = {}", "[".repeat(30_000)), "line 1: brackets are nested too deeply"),
        (format!("a = {}1", format!("{{{}a = ", "a.".repeat(70)).repeat(70)), "nested too deeply"),
        ("#".repeat(MAX_POLICY_LEN + 1), "longer than 64kb"),
    ] {
        let error = Policy::parse(&policy)
            .err()
            .unwrap_or_else(|| panic!("accepted: {policy}"))
            .to_string();
        assert!(
            error.contains(expected) && !error.contains("hunter2") && !error.contains("12345"),
            "{error}"
        );
    }
}

#[test]
fn parsing_the_costliest_policies_stays_within_its_lease() {
    let deep = "a.".repeat(70);
    let shapes: [&dyn Fn(usize) -> String; 4] = [
        &|n| format!("{n}.{deep}a=1\n"),
        &|_| "[[a]]\nb=1\n".into(),
        &|n| format!("{n}=[{{a=1}},{{a=1}}]\n"),
        &|_| "=\n".into(),
    ];
    for shape in shapes {
        let mut len = 0;
        let lines = (0..).map(shape).take_while(|line| {
            len += line.len();
            len <= MAX_POLICY_LEN
        });
        let mut host = Host::default();
        assert!(
            Owner::init(&mut host, &lines.collect::<String>())
                .err()
                .unwrap()
                .contains("bad policy")
        );
        let (taken, leased) = (host.heap.peak as usize, host.figure("buffer_budget_peak"));
        assert!(taken <= leased, "{taken} bytes under a lease of {leased}");
    }
}

#[test]
fn the_manuals_policies_are_valid() {
    let manual = include_str!("../../../../../docs/policy.md");
    let examples: Vec<_> =
        manual.split("```").filter_map(|block| block.strip_prefix("toml")).collect();
    let faults: Vec<_> = examples.into_iter().map(|example| Policy::parse(example).err()).collect();
    let [None, None, Some(not_inlined)] = &faults[..] else { panic!("{faults:?}") };
    assert!(not_inlined.to_string().contains("'witness-ca' must be PEM text"));
}
