//! Removing foreign keys, which romdb cannot have written, from a server's listings before the S3 client parses them.
//!
//! The client refuses a whole listing if one key has a control character or a `//`, although S3 allows both.

use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path as ObjectPath;
use regex::bytes::{Captures, Regex};

/// Matches one object in a listing's XML, and captures its key. XML escapes `<` in text, so the pattern needs no
/// parser.
#[expect(clippy::expect_used, reason = "the pattern is a constant")]
static ENTRY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s-u)<Contents>.*?<Key>([^<]*)</Key>.*?</Contents>").expect("the pattern is valid"));

/// Makes HTTP clients that remove the foreign keys from each listing.
#[derive(Clone, Copy, Debug)]
pub(super) struct ListingFilter {
    /// The number of slashes in the key of one of the remote's objects.
    depth: usize,
}

impl ListingFilter {
    pub(super) fn below(prefix: &ObjectPath) -> Self {
        Self { depth: prefix.parts().count() + 1 }
    }

    fn apply(self, listing: &[u8]) -> Vec<u8> {
        let kept = |entry: &Captures<'_>| if self.keeps(&entry[1]) { entry[0].to_vec() } else { Vec::new() };
        ENTRY.replace_all(listing, kept).into_owned()
    }

    /// Whether `key` lies directly in one of the remote's folders, and has only the characters of an object's name.
    fn keeps(self, key: &[u8]) -> bool {
        let file = key.splitn(self.depth + 1, |byte| *byte == b'/').nth(self.depth);
        file.is_some_and(|file| file.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-'))
    }
}

impl HttpConnector for ListingFilter {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Filtered { client: ReqwestConnector::default().connect(options)?, filter: *self }))
    }
}

#[derive(Debug)]
struct Filtered {
    client: HttpClient,
    filter: ListingFilter,
}

impl HttpService for Filtered {
    // The trait is declared with `async_trait`, and this is the signature that the macro gives an `async fn`.
    fn call<'s: 'f, 'f>(&'s self, request: HttpRequest) -> BoxFuture<'f, Result<HttpResponse, HttpError>> {
        Box::pin(async move {
            let is_listing = request.uri().query().is_some_and(|query| query.contains("list-type=2"));
            let response = self.client.execute(request).await?;
            if !is_listing {
                return Ok(response);
            }
            let (head, listing) = response.into_parts();
            Ok(HttpResponse::from_parts(head, self.filter.apply(&listing.bytes().await?).into()))
        })
    }
}
