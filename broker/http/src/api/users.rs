//! Users.

use base64::prelude::*;
use serde_json::{Value, json};
use warren_state::{Admin, Change, Hashing, Name, Password, User};

use crate::call::{Answer, Call};
use crate::error::{Found, Refusal};
use crate::fields::Fields;
use crate::listing;

const ALGORITHMS: [(Hashing, &str); 2] =
    [(Hashing::Sha256, "rabbit_password_hashing_sha256"), (Hashing::Sha512, "rabbit_password_hashing_sha512")];

pub fn definition(user: &User) -> Value {
    json!({
        "name": user.name,
        "password_hash": BASE64_STANDARD.encode(&user.password.salted_hash),
        "hashing_algorithm": ALGORITHMS.iter().find(|(it, _)| *it == user.password.hashing).map(|(_, name)| name),
        "tags": user.tags,
        "limits": {},
    })
}

pub fn read(fields: Fields, name: Name) -> Result<Change, String> {
    let password = match (fields.text("password")?, fields.text("password_hash")?) {
        (Some(""), None) => Some(Password::default()),
        (Some(plain), None | Some("")) => Some(Password::new(plain.as_bytes(), rand::random())),
        (Some(_), Some(_)) => return Err("give 'password' or 'password_hash', not both".into()),
        (None, Some(hash)) => {
            let wanted = fields.text("hashing_algorithm")?.unwrap_or(ALGORITHMS[0].1);
            let known = ALGORITHMS.iter().find(|(_, name)| *name == wanted);
            let (hashing, _) = *known.ok_or(format!("{wanted:?} is not supported; set the user's password anew"))?;
            let salted_hash = BASE64_STANDARD.decode(hash).map_err(|_| "'password_hash' is not base64")?;
            Some(Password { hashing, salted_hash })
        }
        (None, None) => None,
    };
    Ok(Change::PutUser { name, password, tags: fields.names("tags")? })
}

pub fn whoami(call: &Call) -> Answer {
    call.show(json!({"name": call.user.name, "tags": call.user.tags}))
}

pub fn list(call: &Call) -> Answer {
    listing::list(call, call.state.users().map(definition))
}

pub fn without_permissions(call: &Call) -> Answer {
    let has_none = |user: &&User| call.state.vhosts().all(|vhost| vhost.permission(&user.name).is_none());
    listing::list(call, call.state.users().filter(has_none).map(definition))
}

pub fn show(call: &Call) -> Answer {
    call.show(definition(call.state.user(call.part("user")).found()?))
}

pub async fn put(call: Call) -> Answer {
    let change = call.read(|body| read(body, call.part("user").into()))?;
    if matches!(change, Change::PutUser { password: None, .. }) && call.state.user(call.part("user")).is_none() {
        return Err(Refusal::bad("a new user needs 'password' or 'password_hash'"));
    }
    call.put(change).await
}

pub async fn delete(call: Call) -> Answer {
    call.state.user(call.part("user")).found()?;
    call.delete(Change::DeleteUser(call.part("user").into())).await
}

pub async fn bulk_delete(call: Call) -> Answer {
    let mut names = call.read(|body| Fields::required("users", body.names("users")))?;
    names.sort();
    names.dedup();
    names.retain(|name| call.state.user(name).is_some());
    call.delete(Admin(names.into_iter().map(Change::DeleteUser).collect())).await
}
