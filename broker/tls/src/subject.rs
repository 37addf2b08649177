//! The user name in a certificate's subject, spelled as RabbitMQ spells it, so that its users carry over.

use yasna::models::{ObjectIdentifier, TaggedDerValue};
use yasna::tags::{TAG_IA5STRING, TAG_PRINTABLESTRING, TAG_TELETEXSTRING, TAG_UTF8STRING};
use yasna::{ASN1Result, Tag};

const COMMON_NAME: &[u64] = &[2, 5, 4, 3];
const ATTRIBUTES: [(&[u64], &str); 17] = [
    (COMMON_NAME, "CN"),
    (&[2, 5, 4, 4], "SN"),
    (&[2, 5, 4, 5], "SERIALNUMBER"),
    (&[2, 5, 4, 6], "C"),
    (&[2, 5, 4, 7], "L"),
    (&[2, 5, 4, 8], "ST"),
    (&[2, 5, 4, 9], "STREET"),
    (&[2, 5, 4, 10], "O"),
    (&[2, 5, 4, 11], "OU"),
    (&[2, 5, 4, 12], "TITLE"),
    (&[2, 5, 4, 42], "GIVENNAME"),
    (&[2, 5, 4, 43], "INITIALS"),
    (&[2, 5, 4, 44], "GENERATIONQUALIFIER"),
    (&[2, 5, 4, 65], "PSEUDONYM"),
    (&[0, 9, 2342, 19200300, 100, 1, 1], "UID"),
    (&[0, 9, 2342, 19200300, 100, 1, 25], "DC"),
    (&[1, 2, 840, 113549, 1, 9, 1], "EMAILADDRESS"),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LoginFrom {
    CommonName,
    /// The whole subject, as in `CN=orders,O=Example`.
    DistinguishedName,
}

type Attribute = (ObjectIdentifier, TaggedDerValue);

impl LoginFrom {
    /// `None` unless the certificate names exactly one user.
    pub(crate) fn user(self, certificate: &[u8]) -> Option<String> {
        let subject = subject(certificate).ok()?;
        let user = match self {
            Self::CommonName => {
                let mut names = subject.iter().flatten().filter(|(kind, _)| kind.components() == COMMON_NAME);
                text(&names.next().filter(|_| names.next().is_none())?.1)?.to_owned()
            }
            Self::DistinguishedName => {
                let spell_part = |part: &Vec<_>| Some(part.iter().map(spell).collect::<Option<Vec<_>>>()?.join("+"));
                subject.iter().rev().map(spell_part).collect::<Option<Vec<_>>>()?.join(",")
            }
        };
        (!user.is_empty()).then_some(user)
    }
}

/// The fields are those of RFC 5280, section 4.1.
fn subject(certificate: &[u8]) -> ASN1Result<Vec<Vec<Attribute>>> {
    let fields = |der: &[u8]| yasna::parse_der(der, |reader| reader.collect_sequence_of(|field| field.read_der()));
    let nth = |fields: Vec<Vec<u8>>, n| fields.into_iter().nth(n).unwrap_or_default();
    let signed = fields(&nth(fields(certificate)?, 0))?;
    let first_tag = yasna::parse_der(&nth(signed.clone(), 0), |reader| reader.read_tagged_der())?.tag();
    let has_version = first_tag == Tag::context(0);
    yasna::parse_ber(&nth(signed, 4 + usize::from(has_version)), |reader| {
        reader.collect_sequence_of(|part| {
            part.collect_set_of(|attribute| {
                attribute.read_sequence(|pair| Ok((pair.next().read_oid()?, pair.next().read_tagged_der()?)))
            })
        })
    })
}

fn text(value: &TaggedDerValue) -> Option<&str> {
    let is_text = [TAG_UTF8STRING, TAG_PRINTABLESTRING, TAG_IA5STRING, TAG_TELETEXSTRING].contains(&value.tag());
    str::from_utf8(value.value()).ok().filter(|_| is_text)
}

/// With the escapes of RFC 4514, so that no value can pass for several attributes.
fn spell((kind, value): &Attribute) -> Option<String> {
    let known = ATTRIBUTES.iter().find(|(components, _)| kind.components() == components);
    let mut spelled = known.map_or_else(|| format!("{kind}="), |(_, name)| format!("{name}="));
    let value = text(value)?;
    for (at, byte) in value.bytes().enumerate() {
        let is_at_an_end = (at == 0 && b"# ".contains(&byte)) || (at + 1 == value.len() && byte == b' ');
        match byte {
            ..b' ' | b'~'.. => spelled += &format!("\\{byte:02X}"),
            _ if is_at_an_end || b"\"+,;<>\\".contains(&byte) => spelled.extend(['\\', byte.into()]),
            _ => spelled.push(byte.into()),
        }
    }
    Some(spelled)
}
