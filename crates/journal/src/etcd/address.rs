//! The URL of an etcd witness.

use std::fmt;

use rustls::pki_types::ServerName;

const DEFAULT_PORT: u16 = 2379;
const DEFAULT_KEY: &str = "sealkv/witness";
const MAX_URL_LEN: usize = 1024;
const MAX_ENDPOINTS: usize = 9;
const FORM: &str = "write it as https://HOST:PORT[,HOST:PORT]...[/KEY]";

pub(super) struct Address {
    /// At least one.
    pub endpoints: Vec<Endpoint>,
    pub key: String,
}

pub(super) struct Endpoint {
    pub name: ServerName<'static>,
    pub port: u16,
}

impl Address {
    /// No error repeats the URL, since a password may have been typed into it.
    pub fn parse(url: &str) -> Result<Self, String> {
        Self::read(url.trim()).map_err(|fault| format!("the etcd URL {fault}; {FORM}"))
    }

    fn read(url: &str) -> Result<Self, &'static str> {
        if url.len() > MAX_URL_LEN {
            return Err("is longer than 1024 bytes");
        } else if url.to_ascii_lowercase().contains("http://") {
            return Err("has http://, over which the host could answer in etcd's place");
        } else if url.contains(['@', '?', '#']) {
            return Err("has a user, a query or a fragment, and the certificate is the only login");
        }
        let mut rest = without_scheme(url).ok_or("does not start with https://")?;
        let mut endpoints = Vec::new();
        let key = loop {
            let (endpoint, after) = rest.split_at(rest.find([',', '/']).unwrap_or(rest.len()));
            endpoints.push(Endpoint::parse(endpoint.trim())?);
            match after.strip_prefix(',').or(after.strip_prefix("/,")).map(str::trim_start) {
                // `etcdctl --endpoints` repeats the scheme, so lists are often copied with it.
                Some(next) => rest = without_scheme(next).unwrap_or(next),
                None => break after.strip_prefix('/').unwrap_or(after),
            }
        };
        if endpoints.len() > MAX_ENDPOINTS {
            return Err("has more than 9 endpoints");
        } else if !key.bytes().all(|byte| byte.is_ascii_graphic() && !b",%".contains(&byte)) {
            return Err("has a key with a space, a comma, a % or a character outside ASCII");
        }
        Ok(Self { endpoints, key: if key.is_empty() { DEFAULT_KEY } else { key }.into() })
    }
}

fn without_scheme(text: &str) -> Option<&str> {
    const SCHEME: &str = "https://";
    let (scheme, rest) = text.split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(rest)
}

impl Endpoint {
    fn parse(text: &str) -> Result<Self, &'static str> {
        let (host, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port != 0)),
            None => (text, Some(DEFAULT_PORT)),
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(bare) => bare,
            None if host.contains(':') => return Err("has an IPv6 address without [ and ]"),
            None => host,
        };
        Ok(Self {
            name: ServerName::try_from(host.to_owned())
                .map_err(|_| "has a host that is neither a DNS name nor an IP address")?,
            port: port.ok_or("has a port that is not a number from 1 to 65535")?,
        })
    }
}

impl fmt::Display for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.name.to_str() {
            host if host.contains(':') => write!(f, "[{host}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let endpoints: Vec<_> = self.endpoints.iter().map(Endpoint::to_string).collect();
        write!(f, "https://{}/{}", endpoints.join(","), self.key)
    }
}

#[cfg(test)]
mod tests {
    use super::Address;

    #[test]
    fn urls_are_read_as_people_type_them() {
        for (typed, meant) in [
            ("https://etcd", "https://etcd:2379/sealkv/witness"),
            (" HTTPS://10.0.0.1:1/\r\n", "https://10.0.0.1:1/sealkv/witness"),
            ("https://[::1],[::2]:7/stores/a", "https://[::1]:2379,[::2]:7/stores/a"),
            ("https://a:1/, https://b:2//k", "https://a:1,b:2//k"),
        ] {
            assert_eq!(Address::parse(typed).unwrap().to_string(), meant);
        }
    }

    #[test]
    fn a_bad_url_is_refused_with_its_fault() {
        for (typed, fault) in [
            ("http://etcd:2379", "has http://"),
            ("https://a,HTTP://b", "has http://"),
            ("etcd:2379", "does not start"),
            ("https://", "neither a DNS name"),
            ("https://a,", "neither a DNS name"),
            ("https://a\r\nb", "neither a DNS name"),
            ("https://a:0", "port"),
            ("https://a:65536", "port"),
            ("https://::1", "IPv6"),
            ("https://root:secret@a", "a user"),
            ("https://a/k,https://b/k", "a comma"),
            ("https://a,a,a,a,a,a,a,a,a,a", "more than 9"),
        ] {
            let error = Address::parse(typed).err().unwrap();
            assert!(error.contains(fault) && !error.contains("secret"), "{typed}: {error}");
        }
    }
}
