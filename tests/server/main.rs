//! The `sealkv` binary from the outside, as operators and clients meet it.

mod arena_file;
mod cli;
mod config_file;
mod flood;
mod harness;
mod limits;
mod owner;
mod owner_clients;
mod owner_policy;
mod start_and_stop;
mod stock_clients;
mod traffic;
