//! What the TLS Secret should hold at a given time.
//!
//! A new CA is first added to the bundle, and signs only after the API servers have had time to trust it. The old one
//! stays in the bundle until it expires. So every certificate that any replica may still serve is trusted.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use super::authority::{Facts, Pair};
use super::certified_key;

const CA_LIFETIMES: i64 = 4;
const LONGEST_SETTLING: i64 = 600;

#[derive(Clone, Default, PartialEq)]
pub struct Material {
    pub serving: Option<Pair>,
    signer: Option<Pair>,
    successor: Option<Pair>,
    predecessor: Option<String>,
}

fn facts(certificate: &str) -> Option<Facts> {
    Facts::of(certificate.as_bytes()).ok()
}

impl Material {
    /// What is missing or broken is left out, and so made anew.
    pub fn from_data(data: &BTreeMap<String, Vec<u8>>) -> Self {
        let text = |key: &str| String::from_utf8(data.get(key)?.clone()).ok();
        let pair = |name: &str| {
            let pair = Pair { certificate: text(&format!("{name}.crt"))?, key: text(&format!("{name}.key"))? };
            certified_key(pair.certificate.as_bytes(), pair.key.as_bytes()).is_ok().then_some(pair)
        };
        Self {
            serving: pair("tls"),
            signer: pair("ca"),
            successor: pair("next-ca"),
            predecessor: text("previous-ca.crt"),
        }
    }

    pub fn to_data(&self) -> BTreeMap<String, Vec<u8>> {
        let pairs = [("tls", &self.serving), ("ca", &self.signer), ("next-ca", &self.successor)];
        let pairs = pairs.into_iter().filter_map(|(name, pair)| Some((name, pair.as_ref()?)));
        let texts = pairs
            .flat_map(|(name, pair)| [(format!("{name}.crt"), &pair.certificate), (format!("{name}.key"), &pair.key)]);
        let predecessor = self.predecessor.iter().map(|certificate| ("previous-ca.crt".to_owned(), certificate));
        texts.chain(predecessor).map(|(key, text)| (key, text.clone().into_bytes())).collect()
    }

    pub fn bundle(&self) -> String {
        let current = [&self.signer, &self.successor].into_iter().flatten().map(|pair| &pair.certificate);
        self.predecessor.iter().chain(current).map(String::as_str).collect()
    }

    /// `is_published` says that every webhook configuration has this material's bundle.
    pub fn renewed(&self, names: &BTreeSet<String>, lifetime: i64, is_published: bool, now: i64) -> Result<Self> {
        let ca_lifetime = CA_LIFETIMES * lifetime;
        let left = |certificate: &str| facts(certificate).map_or(0, |facts| facts.expiry - now);
        let mut predecessor = self.predecessor.clone().filter(|certificate| left(certificate) > 0);
        let [mut signer, mut successor] =
            [&self.signer, &self.successor].map(|held| held.clone().filter(|pair| left(&pair.certificate) > 0));

        let settling = LONGEST_SETTLING.min(lifetime / 3);
        let is_trusted = |next: &mut Pair| is_published && (ca_lifetime - left(&next.certificate)).abs() >= settling;
        let promoted = if signer.is_none() { successor.take() } else { successor.take_if(is_trusted) };
        if let Some(promoted) = promoted {
            predecessor = signer.replace(promoted).map(|retired| retired.certificate);
        }
        let signer = signer.map_or_else(|| Pair::authority(now, now + ca_lifetime), Ok)?;
        if successor.is_none() && left(&signer.certificate) < ca_lifetime / 3 {
            successor = Some(Pair::authority(now, now + ca_lifetime)?);
        }

        let is_good = |serving: &Pair| {
            facts(&serving.certificate).zip(facts(&signer.certificate)).is_some_and(|(leaf, authority)| {
                leaf.expiry - now > lifetime / 3 && leaf.issuer == authority.subject && names.is_subset(&leaf.names)
            })
        };
        let kept = self.serving.clone().filter(|serving| Some(&signer) == self.signer.as_ref() && is_good(serving));
        let serving = kept.map_or_else(|| signer.issue(names, now, now + lifetime), Ok)?;
        Ok(Self { serving: Some(serving), signer: Some(signer), successor, predecessor })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DAY: i64 = 86_400;
    const START: i64 = 1_800_000_000;

    fn names() -> BTreeSet<String> {
        ["elbowroom.elbowroom.svc".to_owned(), "127.0.0.1".to_owned()].into()
    }

    fn trusts(bundle: &str, material: &Material, now: i64) -> bool {
        let leaf = facts(&material.serving.as_ref().unwrap().certificate).unwrap();
        let mut authorities = bundle.split_inclusive("-----END CERTIFICATE-----\n").filter_map(facts);
        leaf.expiry > now + 20 * DAY
            && authorities.any(|authority| authority.subject == leaf.issuer && authority.expiry > now + 20 * DAY)
    }

    #[test]
    fn over_three_years_each_bundle_trusts_the_certificate_before_and_after() {
        let mut held = Material::default().renewed(&names(), 90 * DAY, false, START).unwrap();
        let mut signers = BTreeSet::new();
        for now in (0..3 * 365).step_by(3).map(|day| START + day * DAY) {
            let next = Material::from_data(&held.to_data()).renewed(&names(), 90 * DAY, true, now).unwrap();
            assert!(
                trusts(&held.bundle(), &next, now) && trusts(&next.bundle(), &held, now),
                "on day {}",
                (now - START) / DAY
            );
            assert!(next == next.renewed(&names(), 90 * DAY, true, now).unwrap());
            signers.insert(next.signer.clone().unwrap().certificate);
            held = next;
        }
        assert_eq!(signers.len(), 5);
    }

    /// The certificate with a fresh key's public half in place of its own. Nothing here checks a signature.
    fn with_fresh_key(certificate: &str) -> Pair {
        use base64::Engine;
        let key = rcgen::KeyPair::generate().unwrap();
        let (_, pem) = x509_parser::pem::parse_x509_pem(certificate.as_bytes()).unwrap();
        let old = pem.parse_x509().unwrap().public_key().subject_public_key.data.to_vec();
        let mut der = pem.contents;
        let start = der.windows(old.len()).position(|bytes| bytes == old).unwrap();
        der[start..start + old.len()].copy_from_slice(key.public_key_raw());
        let encoded = base64::prelude::BASE64_STANDARD.encode(der);
        let certificate = format!("-----BEGIN CERTIFICATE-----\n{encoded}\n-----END CERTIFICATE-----\n");
        Pair { certificate, key: key.serialize_pem() }
    }

    #[test]
    fn a_secret_of_the_first_release_is_kept_as_it_is() {
        #[derive(serde::Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Sample {
            written_at: i64,
            lifetime: i64,
            /// Private keys are null.
            data: BTreeMap<String, Option<String>>,
        }
        let samples = include_str!("../../../tests/offline/released/tls-secrets.json");
        for Sample { written_at, lifetime, mut data } in serde_json::from_str::<[Sample; 2]>(samples).unwrap() {
            let pairs: Vec<_> = data.keys().filter_map(|key| key.strip_suffix(".key").map(String::from)).collect();
            for name in pairs {
                let fresh = with_fresh_key(data[&format!("{name}.crt")].as_ref().unwrap());
                data.insert(format!("{name}.crt"), Some(fresh.certificate));
                data.insert(format!("{name}.key"), Some(fresh.key));
            }
            let data = data.into_iter().map(|(key, text)| (key, text.unwrap().into_bytes())).collect();
            let names = ["elbowroom.elbowroom.svc".to_owned()].into();
            assert!(Material::from_data(&data).renewed(&names, lifetime, true, written_at).unwrap().to_data() == data);
        }
    }

    #[test]
    fn a_new_ca_signs_nothing_until_it_is_published() {
        let first = Material::default().renewed(&names(), 90 * DAY, false, START).unwrap();
        let announced = first.renewed(&names(), 90 * DAY, true, START + 250 * DAY).unwrap();
        assert!(announced.successor.is_some());
        assert!(announced.renewed(&names(), 90 * DAY, false, START + 260 * DAY).unwrap().signer == first.signer);
        assert!(announced.renewed(&names(), 90 * DAY, true, START + 260 * DAY).unwrap().signer == announced.successor);
    }

    #[test]
    fn a_broken_serving_pair_is_replaced_under_the_same_ca() {
        let first = Material::default().renewed(&names(), 90 * DAY, false, START).unwrap();
        let mut data = first.to_data();
        data.insert("tls.key".into(), data["ca.key"].clone());
        let mended = Material::from_data(&data).renewed(&names(), 90 * DAY, true, START).unwrap();
        assert!(
            mended.signer == first.signer && mended.serving != first.serving && trusts(&first.bundle(), &mended, START)
        );
    }
}
