//! A store's CA, and the server certificates that it signs. Their keys are made here, on the
//! trusted side, and are ECDSA P-256 because every TLS client takes that.

use graviola::hashing::Sha256;
use graviola::signing::ecdsa::{P256, SigningKey};
use rcgen::{
    BasicConstraints, CertificateParams, CustomExtension, DistinguishedName, DnType,
    ExtendedKeyUsagePurpose, IsCa, Issuer, KeyIdMethod, KeyUsagePurpose, PublicKeyData,
    SignatureAlgorithm, date_time_ymd,
};
use zeroize::Zeroizing;

use crate::{
    Claims, Digest, Durability, EVIDENCE_OID, Evidence, Ownership, Platform, PlatformError, sha256,
};

/// More than any DER of a P-256 key or signature.
const DER_ROOM: usize = 256;
/// An uncompressed P-256 point.
const POINT_LEN: usize = 65;

fn failed(error: impl std::fmt::Display) -> PlatformError {
    PlatformError(format!("cannot make a certificate: {error}"))
}

struct KeyPair {
    private: SigningKey<P256>,
    /// The SubjectPublicKeyInfo.
    public: Vec<u8>,
}

impl KeyPair {
    /// In an enclave, the library draws the key from RDRAND.
    fn generate() -> Result<Self, PlatformError> {
        Self::of(SigningKey::generate().map_err(failed)?)
    }

    fn of(private: SigningKey<P256>) -> Result<Self, PlatformError> {
        let public = private.to_spki_der(&mut [0; DER_ROOM]).map_err(failed)?.to_vec();
        Ok(Self { private, public })
    }

    fn to_pkcs8(&self) -> Result<Zeroizing<Vec<u8>>, PlatformError> {
        let mut room = Zeroizing::new([0; DER_ROOM]);
        Ok(Zeroizing::new(self.private.to_pkcs8_der(&mut *room).map_err(failed)?.to_vec()))
    }

    fn authority_params(&self, store_id: [u8; 16]) -> Result<CertificateParams, PlatformError> {
        let mut params =
            self.params(format!("sealkv store {:032x}", u128::from_be_bytes(store_id)), &[])?;
        params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        Ok(params)
    }

    /// What both kinds of certificate have. The host owns the clock, so they never expire.
    fn params(
        &self,
        common_name: String,
        names: &[String],
    ) -> Result<CertificateParams, PlatformError> {
        let id = sha256(&self.public);
        let mut params = CertificateParams::new(names).map_err(failed)?;
        params.distinguished_name = DistinguishedName::new();
        params.distinguished_name.push(DnType::CommonName, common_name);
        params.serial_number = Some(id[16..].to_vec().into());
        params.key_identifier_method = KeyIdMethod::PreSpecified(id[..20].to_vec());
        (params.not_before, params.not_after) =
            (date_time_ymd(2000, 1, 1), date_time_ymd(9999, 12, 31));
        Ok(params)
    }
}

impl PublicKeyData for KeyPair {
    fn der_bytes(&self) -> &[u8] {
        &self.public[self.public.len() - POINT_LEN..]
    }

    fn algorithm(&self) -> &'static SignatureAlgorithm {
        &rcgen::PKCS_ECDSA_P256_SHA256
    }
}

impl rcgen::SigningKey for KeyPair {
    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, rcgen::Error> {
        let mut room = [0; DER_ROOM];
        let signature = self.private.sign_asn1::<Sha256>(&[message], &mut room);
        signature.map(<[u8]>::to_vec).map_err(|_| rcgen::Error::RemoteKeyError)
    }
}

/// One store's identity: a random id and a CA, whose key leaves the trusted side only sealed.
pub struct Authority {
    store_id: [u8; 16],
    certificate: Vec<u8>,
    issuer: Issuer<'static, KeyPair>,
}

/// A server certificate with [`Evidence`], and its key.
pub struct Leaf {
    /// The certificate, in DER.
    pub certificate: Vec<u8>,
    /// Its private key, in PKCS #8.
    pub private_key: Zeroizing<Vec<u8>>,
}

impl Authority {
    /// A new id and a new CA.
    ///
    /// # Errors
    /// There are no random bytes.
    pub fn new(platform: &dyn Platform) -> Result<Self, PlatformError> {
        let mut store_id = [0; 16];
        platform.fill_random(&mut store_id)?;
        let key = KeyPair::generate()?;
        let params = key.authority_params(store_id)?;
        let certificate = params.self_signed(&key).map_err(failed)?.der().to_vec();
        Ok(Self { store_id, certificate, issuer: Issuer::new(params, key) })
    }

    /// The authority that had this id, certificate and [`private_key`](Self::private_key).
    ///
    /// # Errors
    /// The key is not a P-256 key in PKCS #8.
    pub fn resume(
        store_id: [u8; 16],
        certificate: &[u8],
        private_key: &[u8],
    ) -> Result<Self, PlatformError> {
        let key = KeyPair::of(SigningKey::from_pkcs8_der(private_key).map_err(failed)?)?;
        let issuer = Issuer::new(key.authority_params(store_id)?, key);
        Ok(Self { store_id, certificate: certificate.to_vec(), issuer })
    }

    /// The CA's key in PKCS #8, for the store to seal.
    ///
    /// # Errors
    /// It cannot be encoded.
    pub fn private_key(&self) -> Result<Zeroizing<Vec<u8>>, PlatformError> {
        self.issuer.key().to_pkcs8()
    }

    /// The store's id.
    #[must_use]
    pub fn store_id(&self) -> [u8; 16] {
        self.store_id
    }

    /// The CA's certificate, in DER.
    #[must_use]
    pub fn certificate(&self) -> &[u8] {
        &self.certificate
    }

    /// A certificate for these host names and addresses, with a new key and new evidence.
    ///
    /// # Errors
    /// A name is not ASCII, or the platform gives no proof.
    pub fn issue(
        &self,
        platform: &dyn Platform,
        names: &[String],
        ownership: Ownership,
        policy_hash: Digest,
        durability: Option<Durability>,
    ) -> Result<Leaf, PlatformError> {
        let key = KeyPair::generate()?;
        let (ca_fingerprint, key_hash) = (sha256(&self.certificate), sha256(&key.public));
        let claims = Claims {
            ownership,
            store_id: self.store_id,
            ca_fingerprint,
            key_hash,
            policy_hash,
            durability,
        };
        let evidence = Evidence { claims, proof: platform.prove(&claims.report_data())? }.encode();

        let mut params = key.params("sealkv".into(), names)?;
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let content = yasna::construct_der(|writer| writer.write_bytes(&evidence));
        params.custom_extensions = vec![CustomExtension::from_oid_content(EVIDENCE_OID, content)];
        let certificate = params.signed_by(&key, &self.issuer).map_err(failed)?.der().to_vec();
        Ok(Leaf { certificate, private_key: key.to_pkcs8()? })
    }
}
