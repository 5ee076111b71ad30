//! The pages of signing in.

use maud::html;

use super::{Page, layout};
use crate::server::console::sign_in::SIGN_IN;

/// The form that asks for a token.
pub(in crate::server::console) struct SignIn<'a> {
    /// The page to go on to.
    pub(in crate::server::console) next: &'a str,
    pub(in crate::server::console) problem: Option<&'a str>,
    /// Whether the browser may have a session that it did not name.
    pub(in crate::server::console) may_have_cookie: bool,
}

impl SignIn<'_> {
    pub(in crate::server::console) fn page(&self) -> Page {
        let content = html! {
            h1 { "Sign in" }
            @if let Some(problem) = self.problem { p.banner.bad role="alert" { (problem) } }
            @if self.may_have_cookie { p.banner { "Signed in already? " a href=(self.next) { "Go on to the page." } } }
            form.card.stack method="post" action=(SIGN_IN) {
                input type="hidden" name="next" value=(self.next);
                label { "Your token" input type="password" name="token" required autofocus autocomplete="current-password"; }
                div.buttons { button.primary { "Sign in" } }
            }
            p.dim { "Whoever runs this server can make you a token, with " code { "romdb token" } "." }
        };
        layout::bare("Sign in", html! {}, content)
    }
}

/// The page that leads on to `next` once a link has signed in.
pub(in crate::server::console) fn signed_in(next: &str) -> Page {
    let refresh = html! { meta http-equiv="refresh" content={ "0; url=" (next) }; };
    layout::bare("Signed in", refresh, html! { p { "You are signed in. " a href=(next) { "Go on to the console." } } })
}
