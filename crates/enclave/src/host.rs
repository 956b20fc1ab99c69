//! The enclave's only ways to its host.

use std::io::{self, BufReader, Read, Write};
use std::sync::{Arc, Mutex, PoisonError};

use sealkv_actors::control::{self, Answer, Call, REPORT_LEN, TARGET_INFO_LEN};
use sealkv_store_core::arena::HostRange;

use crate::Failure;

/// Bytes to and from the host. Each read and write leaves the enclave.
pub trait Stream: Read + Write + Send {}

impl<T: Read + Write + Send> Stream for T {}

/// What the hardware and its ABI provide.
pub trait Machine: Send + Sync {
    /// Opens the host's stream of this name.
    ///
    /// # Errors
    /// The host has none.
    fn connect(&self, name: &str) -> io::Result<Box<dyn Stream>>;

    /// The `len` bytes at `address`, if they are aligned to a word and wholly outside the enclave.
    fn host_range(&self, address: u64, len: usize) -> Option<HostRange>;

    /// The bytes of the enclave's heap.
    fn heap_size(&self) -> usize;

    /// `EREPORT`: the enclave's identity with `data`, for the enclave that `target` describes.
    fn report(&self, target: &[u8; TARGET_INFO_LEN], data: &[u8; 64]) -> [u8; REPORT_LEN];

    /// How often the enclave has left to call its host.
    fn exits(&self) -> u64;
}

pub(crate) struct Host {
    pub machine: Arc<dyn Machine>,
    control: Mutex<BufReader<Box<dyn Stream>>>,
}

impl Host {
    pub fn connect(machine: Arc<dyn Machine>) -> io::Result<Self> {
        let control = Mutex::new(BufReader::new(machine.connect(control::STREAM)?));
        Ok(Self { machine, control })
    }

    /// Waits for the host's answer. A refusal is an error.
    pub fn call(&self, call: &Call) -> Result<Answer, Failure> {
        let mut control = self.control.lock().unwrap_or_else(PoisonError::into_inner);
        call.write(control.get_mut())?;
        match Answer::read(&mut *control)? {
            Answer::Refused(reason) => {
                Err(Failure::new(reason.chars().take(500).collect::<String>()))
            }
            answer => Ok(answer),
        }
    }

    /// The memory that the host gives for `call`: where it starts, and its length.
    pub fn memory(&self, call: &Call) -> Result<(u64, usize), Failure> {
        match self.call(call)? {
            Answer::Memory { address, len } => Ok((address, usize::try_from(len).unwrap_or(0))),
            _ => Err(Failure::WRONG_ANSWER),
        }
    }

    pub fn bytes(&self, call: &Call) -> Result<Vec<u8>, Failure> {
        match self.call(call)? {
            Answer::Bytes(bytes) => Ok(bytes),
            _ => Err(Failure::WRONG_ANSWER),
        }
    }

    /// Tells the host why the enclave gives up.
    pub fn report(&self, failure: &Failure) {
        let _ = self.call(&Call::Fail(failure.to_string()));
    }
}
