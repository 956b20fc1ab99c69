//! A `valkey-server` of the test's own, on loopback.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::host::text;

pub struct Valkey {
    child: Child,
    port: u16,
}

impl Valkey {
    /// Looks in `SEALKV_VALKEY_DIR`, or else on the `PATH`. `None` if it is absent and not required.
    pub fn start() -> Option<Self> {
        let folder = PathBuf::from(std::env::var_os("SEALKV_VALKEY_DIR").unwrap_or_default());
        for _ in 0..5 {
            let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
            let spawned = Command::new(folder.join("valkey-server"))
                .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
                .args(["--proto-max-bulk-len", "64mb"])
                .current_dir(env!("CARGO_TARGET_TMPDIR"))
                .stdout(Stdio::null())
                .spawn();
            let mut valkey = match spawned {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    let required = std::env::var("SEALKV_REQUIRE_PEERS").is_ok_and(|on| on == "1");
                    assert!(!required, "valkey-server is required; set SEALKV_VALKEY_DIR");
                    crate::skip("no valkey-server in SEALKV_VALKEY_DIR or on the PATH");
                    return None;
                }
                spawned => Self { child: spawned.unwrap(), port },
            };
            if valkey.comes_up() {
                return Some(valkey);
            }
        }
        panic!("valkey-server does not start");
    }

    /// False if another process took the port first.
    fn comes_up(&mut self) -> bool {
        for _ in 0..3000 {
            if self.child.try_wait().unwrap().is_some() {
                return false;
            }
            if TcpStream::connect(("127.0.0.1", self.port)).is_ok() {
                let info = text(&self.until_closed(b"INFO server\r\nQUIT\r\n"));
                return info.contains(&format!("process_id:{}\r\n", self.child.id()));
            }
            std::thread::sleep(Duration::from_millis(10));
        }
        false
    }

    pub fn connect(&self) -> TcpStream {
        let stream = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        stream.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        stream.set_nodelay(true).unwrap();
        stream
    }

    /// All that a new connection receives for `wire`, which must make the server close it.
    pub fn until_closed(&self, wire: &[u8]) -> Vec<u8> {
        let (mut stream, mut received) = (self.connect(), Vec::new());
        stream.write_all(wire).unwrap();
        stream.read_to_end(&mut received).unwrap();
        received
    }
}

impl Drop for Valkey {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
