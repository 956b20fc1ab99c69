//! Who the user is: a name and a password, or a certificate.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use sealkv_client::Builder;

use crate::cli::text_file::read_text;
use crate::cli::trust::TRUST_FLAGS;

#[derive(clap::Args)]
#[command(next_help_heading = "Login")]
pub struct Login {
    /// The user. Its password is asked for, unless one is given [default with a password: default]
    #[arg(long, value_name = "NAME", conflicts_with = "cert")]
    user: Option<String>,

    /// The password. Other users of this machine can see a flag, but not the variable
    #[arg(long, short = 'a', alias = "pass", env = "SEALKV_PASSWORD", hide_env_values = true)]
    #[arg(allow_hyphen_values = true)]
    password: Option<OsString>,

    /// Log in with this client certificate, in PEM
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,

    /// The certificate's private key, in PEM, unless it is in the same file
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,

    /// Send the password without TLS, as a policy with `plaintext = true` allows
    #[arg(long, conflicts_with_all = ["Trust", "allow_unowned", "cert"])]
    plaintext: bool,
}

impl Login {
    pub fn apply(self, builder: Builder, attests: bool) -> Result<Builder> {
        let password = self.password.filter(|password| !password.is_empty());
        if let Some(certificate) = &self.cert {
            ensure!(attests, "a client certificate needs TLS; give {TRUST_FLAGS}");
            ensure!(password.is_none(), "give --cert, or a password (SEALKV_PASSWORD), not both");
            let read = |path: &Path| {
                read_text(path).with_context(|| format!("cannot read {}", path.display()))
            };
            let key = self.key.as_ref().unwrap_or(certificate);
            return Ok(builder.certificate(read(certificate)?, read(key)?));
        }
        if self.user.is_none() && password.is_none() {
            return Ok(builder);
        }
        ensure!(
            attests || self.plaintext,
            "the password would travel unencrypted, to a server that is not attested; give \
             {TRUST_FLAGS}, or accept that with --plaintext"
        );
        let user = self.user.as_deref().unwrap_or("default");
        let password = match password {
            Some(password) => password.into_encoded_bytes(),
            None => rpassword::prompt_password(format!("Password for {user}: "))
                .context("cannot ask for the password; set SEALKV_PASSWORD, or give --password")?
                .into(),
        };
        Ok(builder.login(user, password))
    }
}
