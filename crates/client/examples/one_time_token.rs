//! Issues a one-time token and redeems it, on a store without SGX that `sealkv init` has set up.
//!
//! ```text
//! SEALKV_PASSWORD=... cargo run -p sealkv-client --example one_time_token -- PORT USER CA_FINGERPRINT
//! ```

use std::env;
use std::error::Error;
use std::time::Duration;

use hex::FromHex;
use sealkv_client::{Client, Digest, ErrorKind, Expectations};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let ([port, user, ca], Ok(password)) = (&arguments[..], env::var("SEALKV_PASSWORD")) else {
        return Err("give PORT USER CA_FINGERPRINT, and set SEALKV_PASSWORD".into());
    };
    // On hardware, pin the signer and name a PCCS instead of allowing simulation.
    let expected = Expectations::new().ca_fingerprint(Digest::from_hex(ca)?).allow_simulation();
    let builder = Client::builder("127.0.0.1", port.parse()?).attest(expected);
    let client = builder.login(user, password).connect().await?;

    client.set_ex("token:4711", "reset the password", Duration::from_secs(600)).await?;
    for _ in 0..2 {
        match client.get_del("token:4711").await {
            Ok(Some(grant)) => println!("redeemed: {}", String::from_utf8_lossy(&grant)),
            Ok(None) => println!("no such token"),
            // It may be spent, and only the application knows whether to issue another.
            Err(error) if error.kind() == ErrorKind::OutcomeUnknown => {
                println!("ask for a new one")
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
