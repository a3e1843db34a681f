//! Makes and reads certificates. Times are in seconds since 1970.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
    KeyUsagePurpose,
};
use time::OffsetDateTime;
use x509_parser::extensions::GeneralName;

/// Certificates are valid from this long ago, for API servers whose clocks are behind.
const CLOCK_SLACK: i64 = 3600;

pub fn now() -> i64 {
    OffsetDateTime::now_utc().unix_timestamp()
}

/// A certificate and its private key, in PEM.
#[derive(Clone, PartialEq)]
pub struct Pair {
    pub certificate: String,
    pub key: String,
}

fn parameters(common_name: String, names: Vec<String>, now: i64, expiry: i64) -> Result<CertificateParams> {
    let mut parameters = CertificateParams::new(names)?;
    parameters.distinguished_name = DistinguishedName::new();
    parameters.distinguished_name.push(DnType::CommonName, common_name);
    parameters.not_before = OffsetDateTime::from_unix_timestamp(now - CLOCK_SLACK)?;
    parameters.not_after = OffsetDateTime::from_unix_timestamp(expiry)?;
    Ok(parameters)
}

impl Pair {
    pub fn authority(now: i64, expiry: i64) -> Result<Self> {
        let mut parameters = parameters(format!("elbowroom CA {now}"), Vec::new(), now, expiry)?;
        parameters.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        parameters.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let key = KeyPair::generate()?;
        Ok(Self { certificate: parameters.self_signed(&key)?.pem(), key: key.serialize_pem() })
    }

    /// A serving certificate for these DNS names and IP addresses, signed by this CA.
    pub fn issue(&self, names: &BTreeSet<String>, now: i64, expiry: i64) -> Result<Self> {
        let mut parameters = parameters("elbowroom".into(), names.iter().cloned().collect(), now, expiry)?;
        parameters.is_ca = IsCa::ExplicitNoCa;
        parameters.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        parameters.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        parameters.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        let issuer = Issuer::from_ca_cert_pem(&self.certificate, KeyPair::from_pem(&self.key)?)?;
        Ok(Self { certificate: parameters.signed_by(&key, &issuer)?.pem(), key: key.serialize_pem() })
    }
}

pub struct Facts {
    pub expiry: i64,
    pub names: BTreeSet<String>,
    pub subject: String,
    pub issuer: String,
}

impl Facts {
    /// Of the first certificate in `pem`.
    pub fn of(pem: &[u8]) -> Result<Self> {
        let (_, pem) = x509_parser::pem::parse_x509_pem(pem).context("the certificate is not PEM")?;
        let certificate = pem.parse_x509().context("the certificate is malformed")?;
        let name = |name: &GeneralName| match *name {
            GeneralName::DNSName(name) => Some(name.to_owned()),
            GeneralName::IPAddress(bytes) => {
                let address =
                    <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
                address.ok().map(|address| address.to_string())
            }
            _ => None,
        };
        Ok(Self {
            expiry: certificate.validity().not_after.timestamp(),
            names: certificate
                .subject_alternative_name()?
                .iter()
                .flat_map(|extension| &extension.value.general_names)
                .filter_map(name)
                .collect(),
            subject: certificate.subject().to_string(),
            issuer: certificate.issuer().to_string(),
        })
    }
}
