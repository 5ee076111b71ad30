//! Who is signed in to the console, and the links that sign in.
//!
//! A browser sends a cookie to every port of its host, so the cookie holds a random name for a session and never a
//! token. Only the hashes of those names, and of the links' codes, are kept.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::http::{HeaderMap, header};

use crate::base::digest::Digest;
use crate::base::error::Result;
use crate::base::random;
use crate::base::sync::Mutex;

const SESSION_LIFE: Duration = Duration::from_secs(12 * 3600);
const LINK_LIFE: Duration = Duration::from_secs(15 * 60);
/// Past this many, a new session ends the token's oldest.
const SESSIONS_PER_TOKEN: usize = 64;

pub(in crate::server) struct Sessions {
    /// It includes the port, so that two servers on one host do not sign each other out.
    cookie_name: String,
    open: Mutex<HashMap<Digest, Arc<Session>>>,
    /// For each link's code, the hash of the token that it signs in with, and when the link was made.
    links: Mutex<HashMap<Digest, (Digest, Instant)>>,
}

pub(super) struct Session {
    pub(super) token_hash: Digest,
    /// A secret that each of the session's forms carries, and that no other site can read.
    pub(super) form_key: String,
    /// What the next page says that the last action did. A notice in the address could be made up by anyone.
    pub(super) notice: Mutex<Option<String>>,
    /// The latest form that changed a run. Its lock makes the session's forms take turns.
    pub(super) last_change: Mutex<Option<Change>>,
    began: Instant,
}

/// A form that was carried out, and its answer.
pub(super) struct Change {
    pub(super) form: Digest,
    pub(super) at: Instant,
    pub(super) notice: String,
    /// The address of the page that came next.
    pub(super) next: String,
}

fn secret() -> Result<String> {
    random::bytes::<32>().map(const_hex::encode)
}

impl Sessions {
    pub(in crate::server) fn new(port: u16) -> Self {
        Self { cookie_name: format!("romdb_{port}"), open: Mutex::default(), links: Mutex::default() }
    }

    /// Makes the code of a link that signs in with the token of this hash.
    pub(in crate::server) fn add_link(&self, token_hash: Digest) -> Result<String> {
        let (code, mut links) = (secret()?, self.links.lock());
        links.retain(|_, (_, made)| made.elapsed() < LINK_LIFE);
        links.insert(Digest::of(&code), (token_hash, Instant::now()));
        Ok(code)
    }

    /// The hash of the token that a link's `code` signs in with, unless the link has expired.
    pub(super) fn follow_link(&self, code: &str) -> Option<Digest> {
        let (token_hash, made) = *self.links.lock().get(&Digest::of(code))?;
        (made.elapsed() < LINK_LIFE).then_some(token_hash)
    }

    /// Begins a session, and returns the `Set-Cookie` header that names it.
    pub(super) fn begin(&self, token_hash: Digest, is_tls: bool) -> Result<String> {
        let session = Session {
            token_hash,
            form_key: secret()?,
            notice: Mutex::default(),
            last_change: Mutex::default(),
            began: Instant::now(),
        };
        let (name, mut open) = (secret()?, self.open.lock());
        open.retain(|_, session| session.began.elapsed() < SESSION_LIFE);
        let own = || open.iter().filter(|(_, session)| session.token_hash == token_hash);
        let oldest = own().min_by_key(|(_, session)| session.began).map(|(name, _)| *name);
        if let Some(oldest) = oldest.filter(|_| own().count() >= SESSIONS_PER_TOKEN) {
            open.remove(&oldest);
        }
        open.insert(Digest::of(&name), Arc::new(session));
        Ok(self.cookie(&name, SESSION_LIFE) + if is_tls { "; Secure" } else { "" })
    }

    /// The session that a request's cookie names.
    pub(super) fn find(&self, headers: &HeaderMap) -> Option<Arc<Session>> {
        let open = self.open.lock();
        self.names(headers).find_map(|name| open.get(&name).filter(|it| it.began.elapsed() < SESSION_LIFE).cloned())
    }

    /// Ends a request's session, and returns the `Set-Cookie` header that removes its cookie.
    pub(super) fn end(&self, headers: &HeaderMap) -> String {
        for name in self.names(headers) {
            self.open.lock().remove(&name);
        }
        self.cookie("", Duration::ZERO)
    }

    fn names(&self, headers: &HeaderMap) -> impl Iterator<Item = Digest> {
        let cookies =
            headers.get_all(header::COOKIE).iter().flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        cookies.filter_map(|it| {
            it.trim_ascii().strip_prefix(self.cookie_name.as_bytes())?.strip_prefix(b"=").map(Digest::of)
        })
    }

    fn cookie(&self, value: &str, life: Duration) -> String {
        format!("{}={value}; Path=/ui; Max-Age={}; HttpOnly; SameSite=Strict", self.cookie_name, life.as_secs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn request(set_cookie: &str) -> HeaderMap {
        let cookie = format!("other=1; {}", set_cookie.split(';').next().unwrap());
        HeaderMap::from_iter([(header::COOKIE, cookie.parse().unwrap())])
    }

    #[test]
    fn one_token_s_many_sessions_end_only_its_own_oldest() {
        let sessions = Sessions::new(1);
        let begin = |token| request(&sessions.begin(Digest::of(token), false).unwrap());
        let (other, own) = (begin("other"), Vec::from_iter((0..=SESSIONS_PER_TOKEN).map(|_| begin("own"))));
        assert_eq!(own.iter().filter_map(|headers| sessions.find(headers)).count(), SESSIONS_PER_TOKEN);
        assert!(sessions.find(&other).is_some() && sessions.find(&own[SESSIONS_PER_TOKEN]).is_some());
    }

    #[test]
    fn a_link_expires() {
        let (sessions, token_hash) = (Sessions::new(1), Digest::of("token"));
        let code = sessions.add_link(token_hash).unwrap();
        assert_eq!((sessions.follow_link(&code), sessions.follow_link("guess")), (Some(token_hash), None));
        sessions.links.lock().values_mut().for_each(|(_, made)| *made -= LINK_LIFE);
        assert_eq!(sessions.follow_link(&code), None);
    }
}
