//! A policy's settings for a store with a folder.

use sealkv_journal::Fsync;
use sealkv_journal::etcd::{self, EtcdTls};
use zeroize::Zeroizing;

use super::{Fault, Setting};
use crate::WitnessAddress;

/// The settings with etcd's TLS material, in the order of [`EtcdTls`].
const PEM_SETTINGS: [&str; 3] = ["witness-ca", "witness-cert", "witness-key"];

/// Each is `None` where the policy is silent.
#[derive(Default)]
pub(crate) struct Choices {
    pub fsync: Option<Fsync>,
    pub witness: Option<WitnessAddress>,
    pub strict_reads: Option<bool>,
}

impl Choices {
    pub fn first_named(&self) -> Option<&'static str> {
        (self.fsync.map(|_| "fsync"))
            .or(self.witness.as_ref().map(|_| "witness"))
            .or(self.strict_reads.map(|_| "strict-reads"))
    }
}

/// The settings so far, which may come in any order.
#[derive(Default)]
pub(super) struct Draft<'a> {
    choices: Choices,
    witness: Option<Setting<'a>>,
    pem: [Option<Setting<'a>>; 3],
}

impl<'a> Draft<'a> {
    /// Returns whether the setting is one of these.
    pub fn take(&mut self, name: &str, setting: Setting<'a>) -> Result<bool, Fault> {
        match name {
            "fsync" => {
                let level = setting.text()?.parse();
                self.choices.fsync =
                    Some(level.map_err(|cause| setting.fault(format_args!("is {cause}")))?);
            }
            "strict-reads" => self.choices.strict_reads = Some(setting.switch()?),
            "witness" => self.witness = Some(setting),
            _ => match PEM_SETTINGS.iter().position(|known| *known == name) {
                Some(index) => self.pem[index] = Some(setting),
                None => return Ok(false),
            },
        }
        Ok(true)
    }

    pub fn finish(self) -> Result<Choices, Fault> {
        let witness = self.witness.map(|setting| self.address(setting)).transpose()?;
        match (&witness, self.pem.iter().flatten().next()) {
            (None | Some(WitnessAddress::File(_)), Some(stray)) => {
                Err(stray.fault("is only for witness = \"etcd:URL\""))
            }
            _ => Ok(Choices { witness, ..self.choices }),
        }
    }

    fn address(&self, setting: Setting<'_>) -> Result<WitnessAddress, Fault> {
        let text = setting.text()?.trim();
        let (kind, place) =
            text.split_once(':').map_or((text, None), |(kind, place)| (kind, Some(place)));
        match (kind.to_ascii_lowercase().as_str(), place) {
            _ if text.contains(char::is_control) => Err(setting.fault("has a control character")),
            ("file", None) => Ok(WitnessAddress::File(None)),
            ("file", Some(path)) if path.starts_with('/') => {
                Ok(WitnessAddress::File(Some(path.into())))
            }
            ("file", Some(_)) => Err(setting
                .fault("needs a full path on the server, such as file:/var/lib/sealkv.witness")),
            ("etcd", Some(url)) => {
                let [ca, certificate, key] = [0, 1, 2].map(|index| self.pem_text(index, setting));
                let tls = EtcdTls {
                    ca: ca?.into(),
                    certificate: certificate?.into(),
                    key: Zeroizing::new(key?.into()),
                };
                etcd::check(url, &tls).map_err(|(part, cause)| {
                    let culprit = part.and_then(|part| self.pem[part as usize]).unwrap_or(setting);
                    culprit.fault(format_args!("is invalid: {cause}"))
                })?;
                Ok(WitnessAddress::Etcd { url: url.into(), tls })
            }
            _ => Err(setting.fault("must be \"file\", \"file:PATH\" or \"etcd:URL\"")),
        }
    }

    fn pem_text(&self, index: usize, witness: Setting<'_>) -> Result<&'a str, Fault> {
        let name = PEM_SETTINGS[index];
        let setting = self.pem[index].ok_or_else(|| {
            witness.fault(format_args!("needs '{name}' too, since etcd is reached over mutual TLS"))
        })?;
        let pem = Some(setting.text()?).filter(|text| text.contains("-----BEGIN "));
        pem.ok_or_else(|| setting.fault("must be PEM text; `sealkv init` and `sealkv policy` read it from a file that is named here"))
    }
}
