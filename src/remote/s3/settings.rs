//! Making an S3 client from the `AWS_*` variables, and refusing those that cannot work.

use std::time::Duration;

use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::client::{HttpRequest, HttpRequestBody};
use object_store::path::Path as ObjectPath;
use object_store::{BackoffConfig, ClientConfigKey, RetryConfig};
use url::Url;

use super::listing::ListingFilter;
use crate::base::error::{Error, Result};
use crate::remote::{Remote, is_plain_name};

/// Amazon's own tools obey this variable. The S3 client does not, so romdb applies it.
const METADATA_DISABLED: &str = "AWS_EC2_METADATA_DISABLED";
/// The domains of Amazon's own S3 servers. Only those servers can use the credentials of a task's or an instance's
/// role.
const AMAZON_DOMAINS: [&str; 4] = [".amazonaws.com", ".amazonaws.com.cn", ".amazonaws.eu", ".api.aws"];

pub(super) struct Settings {
    builder: AmazonS3Builder,
    metadata_disabled: bool,
}

impl Settings {
    /// Reads the environment's variables, and overrides them with the remote's own settings.
    pub(super) fn of(remote: &Remote) -> Result<Self> {
        // The client's own limit on a whole request would cut a large upload short.
        let builder = AmazonS3Builder::from_env().with_config(Key::Client(ClientConfigKey::Timeout), "1day");
        let metadata_disabled = std::env::var(METADATA_DISABLED).is_ok_and(|value| is_true(&value));
        let settings = Self { builder, metadata_disabled };
        remote.settings.iter().try_fold(settings, |settings, (name, value)| settings.with(name, value))
    }

    fn with(self, name: &str, value: &str) -> Result<Self> {
        if name.eq_ignore_ascii_case(METADATA_DISABLED) {
            return Ok(Self { metadata_disabled: is_true(value), ..self });
        }
        let key =
            name.to_ascii_lowercase().parse().map_err(|_| Error::invalid(format!("`{name}` is no S3 setting")))?;
        Ok(Self { builder: self.builder.with_config(key, value), ..self })
    }

    /// A client for the remote under `prefix`. Nothing is contacted yet.
    pub(super) fn client(self, bucket: &str, prefix: &ObjectPath, timeout: Duration) -> Result<AmazonS3> {
        self.require_usable()?;
        self.require_credentials()?;
        let backoff = BackoffConfig { max_backoff: Duration::from_secs(2), ..BackoffConfig::default() };
        let builder = self.builder.with_retry(RetryConfig { backoff, max_retries: 8, retry_timeout: timeout / 2 });
        let built = builder.with_http_connector(ListingFilter::below(prefix)).with_bucket_name(bucket).build();
        built.map_err(|error| Error::invalid("the AWS_* settings cannot be used").with_source(error.to_string()))
    }

    /// The scheme, host and port of the endpoint, if one is set. Any user and password in its URL are left out.
    pub(super) fn endpoint_address(&self) -> Option<String> {
        Some(Url::parse(&self.endpoint()?).ok()?.origin().ascii_serialization())
    }

    fn get(&self, key: Key) -> Option<String> {
        self.builder.get_config_value(&key)
    }

    fn endpoint(&self) -> Option<String> {
        self.get(Key::S3Endpoint).or(self.get(Key::Endpoint))
    }

    /// Refuses the settings on which the client would panic, or fail without saying why.
    fn require_usable(&self) -> Result<()> {
        for key in [Key::AccessKeyId, Key::SecretAccessKey, Key::Token, Key::Endpoint, Key::S3Endpoint] {
            if self.get(key).is_some_and(|value| value.contains(char::is_control)) {
                let name = key.as_ref().to_ascii_uppercase();
                return Err(Error::invalid(format!("{name} has a line end or another control character")));
            }
        }
        if self.get(Key::Region).is_some_and(|region| !is_plain_name(&region)) {
            return Err(Error::invalid("AWS_REGION is not the name of a region"));
        }
        let Some(endpoint) = self.endpoint() else { return Ok(()) };
        let allows_http = self.get(Key::Client(ClientConfigKey::AllowHttp)).is_some_and(|value| is_true(&value));
        // The client reads the endpoint with two parsers, which accept different texts. Unless both accept it, the
        // request keeps its default URI, which has no scheme.
        let mut request = HttpRequest::new(HttpRequestBody::empty());
        if let (Ok(uri), Ok(_)) = (endpoint.parse(), Url::parse(&endpoint)) {
            *request.uri_mut() = uri;
        }
        match request.uri().scheme_str() {
            Some("http") if !allows_http => Err(Error::invalid("the S3 endpoint is not encrypted")
                .with_help("use an https:// endpoint, or set AWS_ALLOW_HTTP=true")),
            Some("http" | "https") => Ok(()),
            _ => Err(Error::invalid("AWS_ENDPOINT_URL is not a URL that begins with https:// or http://")),
        }
    }

    /// Refuses settings that give no usable credentials.
    ///
    /// Without credentials, the client would fetch a role's credentials from the cloud's metadata address and use them
    /// with the server. That is allowed only for Amazon's servers. The cases are in the order in which the client tries
    /// them.
    fn require_credentials(&self) -> Result<()> {
        let is_set = |key| self.get(key).is_some();
        let has_text = |key| self.get(key).is_some_and(|value| !value.is_empty());
        let has_credentials = if self.get(Key::SkipSignature).is_some_and(|value| is_true(&value)) {
            true
        } else if is_set(Key::AccessKeyId) || is_set(Key::SecretAccessKey) {
            has_text(Key::AccessKeyId) && has_text(Key::SecretAccessKey)
        } else if is_set(Key::WebIdentityTokenFile) && is_set(Key::RoleArn) {
            true
        } else if is_set(Key::ContainerCredentialsRelativeUri) {
            self.is_amazon()
        } else if is_set(Key::ContainerCredentialsFullUri) && is_set(Key::ContainerAuthorizationTokenFile) {
            true
        } else {
            self.is_amazon() && !self.metadata_disabled
        };
        if has_credentials {
            return Ok(());
        }
        Err(Error::invalid("the S3 credentials are missing").with_help(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_SKIP_SIGNATURE=true for a public bucket",
        ))
    }

    fn is_amazon(&self) -> bool {
        self.endpoint().is_none_or(|endpoint| {
            let is_amazons = |host: &str| AMAZON_DOMAINS.iter().any(|domain| host.ends_with(domain));
            Url::parse(&endpoint).is_ok_and(|url| url.domain().is_some_and(is_amazons))
        })
    }
}

/// Parses a boolean setting as the client does.
fn is_true(value: &str) -> bool {
    ["1", "true", "on", "yes", "y"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the settings pass. No client is made, so nothing can be contacted.
    fn has_credentials(given: &[(&str, &str)]) -> bool {
        let empty = Settings { builder: AmazonS3Builder::new(), metadata_disabled: false };
        let settings = given.iter().try_fold(empty, |settings, (name, value)| settings.with(name, value));
        settings.unwrap().require_credentials().is_ok()
    }

    #[test]
    fn a_role_stands_in_for_credentials_only_at_amazon() {
        let task = ("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI", "/role");
        assert!(has_credentials(&[]) && has_credentials(&[task]));
        for (endpoint, is_amazon) in [
            ("https://s3.eu-west-1.amazonaws.com", true),
            ("https://s3.amazonaws.com.example.com", false),
            ("https://example.com/.amazonaws.com", false),
            ("http://127.0.0.1:9000", false),
        ] {
            let endpoint = ("AWS_ENDPOINT_URL", endpoint);
            assert_eq!([has_credentials(&[endpoint]), has_credentials(&[endpoint, task])], [is_amazon; 2]);
            assert!(has_credentials(&[endpoint, ("AWS_SKIP_SIGNATURE", "true")]));
        }
    }

    #[test]
    fn the_instances_role_can_be_switched_off() {
        assert!(!has_credentials(&[(METADATA_DISABLED, "TRUE")]));
        assert!(has_credentials(&[(METADATA_DISABLED, "false")]));
        let keys = [("AWS_ACCESS_KEY_ID", "id"), ("AWS_SECRET_ACCESS_KEY", "secret"), (METADATA_DISABLED, "true")];
        assert!(has_credentials(&keys) && !has_credentials(&keys[..1]));
    }
}
