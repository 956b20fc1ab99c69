//! `sealkv cli`.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::ffi::OsStrExt;
use std::process::{Child, Command};
use std::thread;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use sealkv_resp::Reply;

use crate::harness::{PATIENCE, Server, bulk, ok, refusal, sealkv};

fn cli(server: &Server, arguments: &[&str]) -> Command {
    let mut command = sealkv(&["cli", "-h", "127.0.0.1", "-p", &server.port()]);
    command.args(arguments);
    command
}

/// The exit status, standard output and standard error.
fn run(mut command: Command, input: impl AsRef<[u8]>) -> (i32, String, String) {
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(input.as_ref()).and_then(|()| file.rewind()).unwrap();
    let output = command.stdin(file).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn one_command_prints_its_reply_and_an_error_fails() {
    let server = Server::start(&[]);
    for (arguments, status, output) in [
        (&["SET", "-p", "--help"][..], 0, "OK\n"),
        (&["GETRANGE", "-p", "-4", "-1"], 0, "help\n"),
        (&["ECHO", "--"], 0, "--\n"),
        (&["ECHO", ""], 0, "\n"),
        (&["--no-raw", "INCRBY", "count", "-5"], 0, "(integer) -5\n"),
        (&["--no-raw", "MGET", "count", "absent"], 0, "1) \"-5\"\n2) (nil)\n"),
        (&["--no-raw", "-n", "3", "GET", "count"], 0, "(nil)\n"),
        (&["--no-raw", "-3", "CONFIG", "GET", "maxmemory"], 0, "1# \"maxmemory\" => \"0\"\n"),
        (&["INCR", "-p"], 1, "ERR value is not an integer or out of range\n"),
    ] {
        assert_eq!(run(cli(&server, arguments), ""), (status, output.into(), String::new()));
    }
}

#[test]
fn any_bytes_pass_through_arguments_and_standard_input() {
    let server = Server::start(&[]);
    let (key, value) = (OsStr::from_bytes(b"\xff key"), b"\0\x1b\xfe\r\n");
    let mut set = cli(&server, &["-x", "SET"]);
    set.arg(key);
    assert_eq!(run(set, value).1, "OK\n");
    assert_eq!(cli(&server, &["GET"]).arg(key).output().unwrap().stdout, b"\0\x1b\xfe\r\n\n");
}

#[test]
fn a_script_runs_every_line_and_fails_if_one_does() {
    let server = Server::start(&[]);
    let script = "\u{feff}SET 'a key' \"two\\nlines\"\r\n\r\n# a note\r\nget \"a key\"";
    assert_eq!(run(cli(&server, &[]), script), (0, "OK\ntwo\nlines\n".into(), String::new()));

    let (status, output, errors) = run(cli(&server, &[]), "PING\nSET k \"secret\nPING\n");
    assert_eq!((status, output.as_str()), (1, "PONG\nPONG\n"));
    assert_eq!(errors, "sealkv: line 2: a quote is not closed, so the command was not sent\n");
    assert_eq!(run(cli(&server, &[]), "GET\nPING\n").0, 1);
}

#[test]
fn a_database_that_does_not_exist_stops_the_command() {
    let server = Server::start(&[]);
    assert!(refusal(&mut cli(&server, &["-n", "99", "SET", "k", "v"])).contains("out of range"));
    assert_eq!(server.client().call(&["DBSIZE"]), Reply::Integer(0));
}

#[test]
fn a_closed_output_ends_it_without_a_message() {
    let server = Server::start(&[]);
    let mut command = cli(&server, &[]);
    command.stdout(io::pipe().unwrap().1);
    // Enough to fill the pipe, should another test's child hold its other end for a moment.
    assert_eq!(run(command, "INFO\n".repeat(1000)), (1, String::new(), String::new()));
}

#[test]
fn a_port_without_a_resp_server_gets_one_line() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind((Ipv4Addr::LOCALHOST, 0).into()).unwrap();
    let port = closed.local_addr().unwrap().port().to_string();
    let line = refusal(&mut sealkv(&["cli", "--port", &port, "PING"]));
    assert!(line.contains(&format!("cannot connect to 127.0.0.1:{port}")), "{line}");

    for (answer, cause) in [("HTTP/1.1 400\r\n", "not valid RESP"), ("$5\r\nhe", "closed")] {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let port = listener.local_addr().unwrap().port().to_string();
        let mock = thread::spawn(move || {
            let mut stream = listener.accept().unwrap().0;
            stream.read_exact(&mut [0; b"*1\r\n$4\r\nPING\r\n".len()]).unwrap();
            stream.write_all(answer.as_bytes()).unwrap();
        });
        assert!(refusal(&mut sealkv(&["cli", "--port", &port, "PING"])).contains(cause));
        mock.join().unwrap();
    }
}

/// A program on a pseudo-terminal.
pub struct Terminal {
    keyboard_and_screen: File,
    program: Child,
}

impl Terminal {
    pub fn run(mut command: Command) -> Self {
        let controller = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY).unwrap();
        grantpt(&controller).and_then(|()| unlockpt(&controller)).unwrap();
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let device = rustix::fs::open(ptsname(&controller, []).unwrap(), flags, Mode::empty());
        let device = device.unwrap();
        rustix::io::fcntl_setfd(&controller, rustix::io::FdFlags::CLOEXEC).unwrap();
        command.stdin(device.try_clone().unwrap()).stdout(device.try_clone().unwrap());
        let program = command.stderr(device).env("TERM", "xterm").spawn().unwrap();
        Self { keyboard_and_screen: controller.into(), program }
    }

    /// Types `keys`, and reads the screen until each of `texts` has appeared in turn.
    pub fn expect(&mut self, keys: &str, texts: &[&str]) {
        self.keyboard_and_screen.write_all(keys.as_bytes()).unwrap();
        let (mut screen, patience) = (Vec::new(), Timespec::try_from(PATIENCE).unwrap());
        for text in texts {
            while !screen.ends_with(text.as_bytes()) {
                let mut watched = [PollFd::new(&self.keyboard_and_screen, PollFlags::IN)];
                let ready = poll(&mut watched, Some(&patience)).unwrap();
                assert_eq!(ready, 1, "no {text:?} in {}", screen.escape_ascii());
                let mut byte = [0];
                self.keyboard_and_screen.read_exact(&mut byte).unwrap();
                screen.extend(byte);
            }
        }
    }
}

#[test]
fn the_prompt_edits_recalls_and_reconnects_and_writes_no_file() {
    let (server, home) = (Server::start(&[]), tempfile::tempdir().unwrap());
    let port = server.port();
    let mut command = cli(&server, &[]);
    command.env_clear().env("HOME", home.path()).current_dir(&home);
    let mut terminal = Terminal::run(command);
    terminal.expect("", &[&format!("127.0.0.1:{port}> ")]);
    terminal.expect("select 2\r", &["OK", "[2]> "]);
    // Ctrl-A goes to the start of the line, and the up arrow recalls it.
    terminal.expect("count\x01incr \r", &["(integer) 1", "[2]> "]);
    terminal.expect("\x1b[A\r", &["(integer) 2", "[2]> "]);
    terminal.expect("get\r", &["(error) ERR wrong number", "[2]> "]);

    drop(server);
    let server = Server::start(&["--port", &port]);
    terminal.expect("incr count\r", &["connection was lost", "not connected> "]);
    terminal.expect("incr count\r", &["(integer) 1", "[2]> "]);
    let mut client = server.client();
    assert_eq!([client.call(&["SELECT", "2"]), client.call(&["GET", "count"])], [ok(), bulk("1")]);

    terminal.expect("\x04", &[]);
    assert!(terminal.program.wait().unwrap().success());
    assert_eq!(fs::read_dir(&home).unwrap().count(), 0);
}

#[test]
fn control_bytes_are_escaped_on_a_terminal_even_when_raw() {
    let server = Server::start(&[]);
    assert_eq!(server.client().call(&["SET", "k", "\x1b[2Jé"]), ok());
    for (flags, shown) in [(&[][..], r#""\x1b[2J\xc3\xa9""#), (&["--raw"], r"\x1b[2Jé")] {
        let mut terminal = Terminal::run(cli(&server, &[flags, &["GET", "k"]].concat()));
        terminal.expect("", &[shown]);
        assert!(terminal.program.wait().unwrap().success());
    }
}
