//! All that a script can reach.

use sealkv_resp::Protocol;

/// A small command takes about as long as this many steps.
pub(crate) const STEPS_PER_WORK: usize = 200;

/// The outcome of a command.
pub struct Answer<'a> {
    /// One whole reply in RESP, which may be an error.
    pub reply: &'a [u8],
    /// What it took. A small command counts 1.
    pub work: usize,
}

/// The server, as one run of a script sees it.
pub trait Host {
    /// Runs a command, and answers in this protocol.
    fn call(&mut self, arguments: &[&[u8]], protocol: Protocol) -> Answer<'_>;

    /// Whether the script's user may run a command. `None` if there is no such command.
    fn allows(&self, arguments: &[&[u8]]) -> Option<bool>;

    /// Appends to the reply for the script's client.
    fn put(&mut self, bytes: &[u8]);

    /// The protocol of that reply.
    fn protocol(&self) -> Protocol;

    /// Prints a number that is not NaN, as replies have it.
    fn print_double<'t>(&self, number: f64, text: &'t mut [u8; 32]) -> &'t [u8];

    /// A start for `math.random`.
    fn seed(&mut self) -> u64;
}
