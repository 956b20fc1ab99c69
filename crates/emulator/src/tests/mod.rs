//! A hostile runner. It meets the enclave's code built for the host, and with
//! `SEALKV_TEST_MODE=emulated` the real image, whose checks of addresses are the real ones.

#![allow(unsafe_code)]

mod answers;
mod folders;
mod messages;
mod rig;
