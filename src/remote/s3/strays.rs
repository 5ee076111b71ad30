//! Taking stray keys out of a server's listings before the client reads them.
//!
//! The client refuses a whole listing for one key with a control character or a `//`, both of which S3 allows.

use std::sync::LazyLock;

use futures_util::future::BoxFuture;
use object_store::ClientOptions;
use object_store::client::{
    HttpClient, HttpConnector, HttpError, HttpRequest, HttpResponse, HttpService, ReqwestConnector,
};
use object_store::path::Path as ObjectPath;
use regex::bytes::{Captures, Regex};

/// An object in a listing, and its key. No text inside an element holds a `<`.
static ENTRY: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?s-u)<Contents>.*?<Key>([^<]*)</Key>.*?</Contents>").expect("the pattern is valid"));

/// Makes clients whose listings of a remote's folders have only keys that could be romdb's.
#[derive(Clone, Copy, Debug)]
pub(super) struct StrayFilter {
    /// How many slashes the key of an object has.
    depth: usize,
}

impl StrayFilter {
    pub(super) fn below(prefix: &ObjectPath) -> Self {
        Self { depth: prefix.parts().count() + 1 }
    }

    fn apply(self, listing: &[u8]) -> Vec<u8> {
        let kept = |entry: &Captures<'_>| if self.keeps(&entry[1]) { entry[0].to_vec() } else { Vec::new() };
        ENTRY.replace_all(listing, kept).into_owned()
    }

    fn keeps(self, key: &[u8]) -> bool {
        let file = key.splitn(self.depth + 1, |byte| *byte == b'/').nth(self.depth);
        file.is_some_and(|file| file.iter().all(|byte| byte.is_ascii_hexdigit() || *byte == b'-'))
    }
}

impl HttpConnector for StrayFilter {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(Filtered { client: ReqwestConnector::default().connect(options)?, filter: *self }))
    }
}

#[derive(Debug)]
struct Filtered {
    client: HttpClient,
    filter: StrayFilter,
}

impl HttpService for Filtered {
    // This is what `async_trait` makes of an `async fn`.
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
