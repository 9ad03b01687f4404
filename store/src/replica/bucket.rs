//! A store in an S3-compatible bucket.

use std::collections::HashMap;
use std::error::Error as _;
use std::fmt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use futures_executor::block_on;
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as Key};
use object_store::list::{PaginatedListOptions, PaginatedListStore};
use object_store::path::{Path, PathPart};
use object_store::{Attribute, Attributes, GetOptions, GetRange, ListResult, ObjectStore, ObjectStoreExt};
use object_store::{PutMode, PutOptions, RetryConfig};

use super::Meter;
use super::bucket_disk::{LEASE, is_current};
use super::http::{Outage, Unconditional, Wire};
use crate::files::{Name, md5};
use crate::folder::{Folder, check_writer};
use crate::shelf::locked;
use crate::{Error, Result};

/// A bundle, or a file of this many bytes, is put with its MD5 beside it. Set against the server's own, that
/// confirms a file which the edge does not have as it is. A smaller one costs little more to read.
const LABELLED_BYTES: usize = 16 << 10;
const LABEL: Attribute = Attribute::Metadata(std::borrow::Cow::Borrowed("md5"));
/// The settings that say where requests go.
const URLS: [Key; 5] = [
    Key::Endpoint,
    Key::S3Endpoint,
    Key::StsEndpoint,
    Key::MetadataEndpoint,
    Key::ContainerCredentialsFullUri,
];

/// A prefix in a bucket.
#[derive(Clone, Debug)]
pub(super) struct Bucket {
    client: AmazonS3,
    name: String,
    prefix: Path,
    /// Whether the server has said that it cannot make a write depend on its name being free.
    is_unconditional: Arc<AtomicBool>,
}

/// One writer's prefix. A listing gives each file's size, so few are asked for.
#[derive(Debug)]
pub(super) struct BucketFolder {
    bucket: Bucket,
    /// Where the last listing started, and the files that are known.
    listed: Mutex<(String, HashMap<String, Object>)>,
}

#[derive(Debug)]
struct Object {
    size: u64,
    /// Its ETag, which is the MD5 of its bytes unless the server encrypts them with a key of the user's.
    tag: Option<String>,
    /// Whether that is the MD5 that it was put with, once that has been asked.
    is_as_put: Option<bool>,
}

impl Object {
    fn new(size: u64, tag: Option<String>) -> Self {
        Self { size, tag: tag.map(|tag| tag.trim_matches('"').to_ascii_lowercase()), is_as_put: None }
    }
}

fn md5_of(bytes: &[u8]) -> String {
    format!("{:032x}", md5(bytes))
}

fn cause<T: std::error::Error + 'static>(error: &object_store::Error) -> Option<&T> {
    std::iter::successors(error.source(), |&cause| cause.source()).find_map(|cause| cause.downcast_ref())
}

/// An edge need not be allowed to delete, so a file is emptied instead. Only these are empty by nature.
fn is_sign(name: &str) -> bool {
    name.starts_with('.') || matches!(Name::parse(name), Some(Name::Start(_) | Name::Mark(..)))
}

/// Fails unless the settings are all that one way of getting keys takes. Otherwise `object_store` would ask the
/// cloud's metadata address, which an edge does not have.
fn check_credentials(builder: &AmazonS3Builder) -> std::result::Result<(), &'static str> {
    let has = |key| builder.get_config_value(&key).is_some();
    let is_whole = has(Key::AccessKeyId)
        || (has(Key::WebIdentityTokenFile) && has(Key::RoleArn))
        || has(Key::ContainerCredentialsRelativeUri)
        || (has(Key::ContainerCredentialsFullUri) && has(Key::ContainerAuthorizationTokenFile));
    if is_whole {
        Ok(())
    } else if has(Key::ContainerCredentialsFullUri) {
        Err("AWS_CONTAINER_CREDENTIALS_FULL_URI needs its token in the file that \
             AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE names; AWS_CONTAINER_AUTHORIZATION_TOKEN is not read")
    } else if has(Key::WebIdentityTokenFile) {
        Err("AWS_WEB_IDENTITY_TOKEN_FILE needs AWS_ROLE_ARN")
    } else if has(Key::MetadataEndpoint) {
        Ok(())
    } else {
        Err("there are no keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
    }
}

impl fmt::Display for Bucket {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("s3://{}/{}", self.name, self.prefix).trim_end_matches('/'))
    }
}

impl Bucket {
    pub fn open(
        location: &str,
        settings: impl IntoIterator<Item = (String, String)>,
        meter: &Arc<Meter>,
    ) -> Result<Self> {
        let (name, prefix) = location.split_once('/').unwrap_or((location, ""));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
        {
            let advice = "the host goes in AWS_ENDPOINT_URL, and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY";
            return Err(Error::Usage(format!("a bucket is given as s3://BUCKET/PREFIX; {advice}")));
        }
        let usage = |reason: &dyn fmt::Display| Error::Usage(format!("s3://{location}: {reason}"));
        let prefix = Path::parse(prefix).map_err(|error| usage(&error))?;
        let settings =
            settings.into_iter().filter(|(key, value)| key.starts_with("AWS_") && !value.is_empty());
        let known =
            settings.filter_map(|(key, value)| Some((key.to_ascii_lowercase().parse::<Key>().ok()?, value)));
        let builder =
            known.fold(AmazonS3Builder::new(), |builder, (key, value)| builder.with_config(key, value));

        check_credentials(&builder).map_err(|fault| usage(&fault))?;
        // A failed request is reported with its URL.
        if URLS.iter().filter_map(|key| builder.get_config_value(key)).any(|url| url.contains('@')) {
            return Err(usage(
                &"an endpoint's URL must have no login; the keys go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
            ));
        }
        let is_url = |text: &String| {
            text.parse::<ureq::http::Uri>()
                .is_ok_and(|url| matches!(url.scheme_str(), Some("http" | "https")))
        };
        if ![Key::Endpoint, Key::S3Endpoint]
            .iter()
            .filter_map(|key| builder.get_config_value(key))
            .all(|text| is_url(&text))
        {
            return Err(usage(&"AWS_ENDPOINT_URL must be a URL that starts with https:// or http://"));
        }
        let is_plain = |key| {
            builder.get_config_value(key).is_none_or(|text| text.bytes().all(|byte| byte.is_ascii_graphic()))
        };
        if ![Key::AccessKeyId, Key::Token, Key::Region].iter().all(is_plain) {
            return Err(usage(&"the key, the token or the region has a space or a line break in it"));
        }
        // A whole transfer is tried again, so single requests are not.
        let once = RetryConfig { max_retries: 0, ..RetryConfig::default() };
        let client =
            builder.with_bucket_name(name).with_retry(once).with_http_connector(Wire::new(meter)).build();
        let client = client.map_err(|error| usage(&error))?;
        Ok(Self { client, name: name.into(), prefix, is_unconditional: Arc::default() })
    }

    pub fn folder(&self, writer: &str) -> BucketFolder {
        BucketFolder { bucket: Self { prefix: self.key(writer), ..self.clone() }, listed: Mutex::default() }
    }

    pub fn writers(&self) -> Result<Vec<String>> {
        let prefixes = self.list("")?.into_iter().flat_map(|page| page.common_prefixes);
        let names = prefixes.filter_map(|prefix| prefix.filename().map(String::from));
        let writers: Vec<String> = names.filter(|name| check_writer(name).is_ok()).collect();
        if writers.is_empty() { Err(Error::NoStore(self.to_string().into())) } else { Ok(writers) }
    }

    fn key(&self, name: &str) -> Path {
        // A bookmark's name has characters that would otherwise be escaped, and then not be known in a listing.
        let part = PathPart::parse(name).unwrap_or_else(|_| name.into());
        Path::from_iter(self.prefix.parts().chain([part]))
    }

    fn list(&self, after: &str) -> Result<Vec<ListResult>> {
        let prefix = (!self.prefix.as_ref().is_empty()).then(|| format!("{}/", self.prefix));
        let offset = (!after.is_empty()).then(|| self.key(after).to_string());
        let mut options = PaginatedListOptions { offset, delimiter: Some("/".into()), ..Default::default() };
        let mut pages = Vec::new();
        loop {
            let page = block_on(self.client.list_paginated(prefix.as_deref(), options.clone()));
            let page = page.map_err(|error| self.failure(&error))?;
            pages.push(page.result);
            options.page_token = page.page_token;
            if options.page_token.is_none() {
                return Ok(pages);
            }
        }
    }

    fn failure(&self, error: &object_store::Error) -> Error {
        let (outage, text) = (cause::<Outage>(error), error.to_string());
        let tag = |name: &str| Some(text.split_once(&format!("<{name}>"))?.1.split_once("</")?.0);
        let reason = match (outage, tag("Code").zip(tag("Message"))) {
            (Some(outage), _) => outage.to_string(),
            (None, Some((code, message))) => format!("the server refuses, with {code}: {message}"),
            (None, None) => text.clone(),
        };
        Error::Replica { replica: self.to_string(), reason, is_transient: outage.is_some() }
    }

    fn unless_absent<T>(&self, result: object_store::Result<T>) -> Result<Option<T>> {
        match result {
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            result => result.map(Some).map_err(|error| self.failure(&error)),
        }
    }
}

impl BucketFolder {
    /// Deletes a file for good, which takes more rights than a push has.
    pub fn delete(&self, name: &str) -> Result<()> {
        self.bucket.unless_absent(block_on(self.bucket.client.delete(&self.bucket.key(name))))?;
        locked(&self.listed).1.remove(name);
        Ok(())
    }

    /// Looks, and then writes. A file that has been emptied leaves its name free.
    fn put_if_free(&self, name: &str, bytes: &[u8]) -> Result<bool> {
        if self.read(name, 0, u64::MAX)?.is_some() { Ok(false) } else { self.put(name, bytes, true) }
    }
}

impl Folder for BucketFolder {
    fn path(&self, name: &str) -> PathBuf {
        format!("{}/{name}", self.bucket).trim_end_matches('/').into()
    }

    fn list(&self, after: &str) -> Result<(Vec<String>, bool)> {
        let objects = self.bucket.list(after)?.into_iter().flat_map(|page| page.objects);
        let named = objects
            .filter_map(|it| Some((it.location.filename()?.to_owned(), Object::new(it.size, it.e_tag))));
        let known: HashMap<String, Object> =
            named.filter(|(name, object)| object.size > 0 || is_sign(name)).collect();
        let names = known.keys().cloned().collect();
        *locked(&self.listed) = (after.into(), known);
        Ok((names, after.is_empty()))
    }

    fn length(&self, name: &str) -> Result<Option<u64>> {
        let (after, known) = &mut *locked(&self.listed);
        if name < after.as_str() && !known.contains_key(name) {
            let found =
                self.bucket.unless_absent(block_on(self.bucket.client.head(&self.bucket.key(name))))?;
            let found = found.filter(|object| object.size > 0);
            known.extend(found.map(|object| (name.into(), Object::new(object.size, object.e_tag))));
        }
        Ok(known.get(name).map(|object| object.size))
    }

    fn read(&self, name: &str, position: u64, length: u64) -> Result<Option<Vec<u8>>> {
        let size = locked(&self.listed).1.get(name).map(|object| object.size);
        let range = match position.saturating_add(length).min(size.unwrap_or(u64::MAX)) {
            end if end <= position => return Ok(Some(Vec::new())),
            _ if position == 0 && length >= size.unwrap_or(u64::MAX) => None,
            u64::MAX => Some(GetRange::Offset(position)),
            end => Some(GetRange::Bounded(position..end)),
        };
        let (key, options) = (self.bucket.key(name), GetOptions { range, ..GetOptions::default() });
        let bytes = block_on(async { self.bucket.client.get_opts(&key, options).await?.bytes().await });
        let bytes = self.bucket.unless_absent(bytes)?.map(Vec::from);
        Ok(bytes.filter(|bytes| !bytes.is_empty()))
    }

    fn put(&self, name: &str, bytes: &[u8], replace: bool) -> Result<bool> {
        // Only these names can stand for two different files.
        let is_exclusive = !replace && (name.ends_with(".commit") || name == LEASE);
        if is_exclusive && self.bucket.is_unconditional.load(Relaxed) {
            return self.put_if_free(name, bytes);
        }
        let mode = if is_exclusive { PutMode::Create } else { PutMode::Overwrite };
        let mut attributes = Attributes::new();
        if bytes.len() >= LABELLED_BYTES || matches!(Name::parse(name), Some(Name::Bundle(_))) {
            attributes.insert(LABEL, md5_of(bytes).into());
        }
        let (key, options) =
            (self.bucket.key(name), PutOptions { mode, attributes, ..PutOptions::default() });
        let receipt = match block_on(self.bucket.client.put_opts(&key, bytes.to_vec().into(), options)) {
            Err(object_store::Error::AlreadyExists { .. }) if is_exclusive => {
                return self.put_if_free(name, bytes);
            }
            Err(error) if cause::<Unconditional>(&error).is_some() => {
                self.bucket.is_unconditional.store(true, Relaxed);
                return self.put_if_free(name, bytes);
            }
            put => put.map_err(|error| self.bucket.failure(&error))?,
        };
        locked(&self.listed).1.insert(name.into(), Object::new(bytes.len() as u64, receipt.e_tag));
        Ok(true)
    }

    fn remove(&self, name: &str) -> Result<()> {
        if !is_sign(name) && self.length(name)?.is_some() {
            self.put(name, &[], true)?;
            locked(&self.listed).1.remove(name);
        }
        Ok(())
    }

    fn vouches_for(&self, name: &str, expected: &dyn Fn() -> Option<Vec<u8>>) -> Result<bool> {
        let (_, known) = &mut *locked(&self.listed);
        let Some(object) = known.get_mut(name).filter(|object| object.tag.is_some()) else {
            return Ok(false);
        };
        if let Some(bytes) = expected() {
            return Ok(object.size == bytes.len() as u64 && object.tag == Some(md5_of(&bytes)));
        }
        if object.is_as_put.is_none() {
            let options = GetOptions { head: true, ..GetOptions::default() };
            let head = block_on(self.bucket.client.get_opts(&self.bucket.key(name), options));
            let label = self
                .bucket
                .unless_absent(head)?
                .and_then(|head| Some(head.attributes.get(&LABEL)?.to_string()));
            object.is_as_put = Some(label == object.tag);
        }
        Ok(object.is_as_put == Some(true))
    }

    fn md5(&self, name: &str) -> Option<u128> {
        u128::from_str_radix(locked(&self.listed).1.get(name)?.tag.as_ref()?, 16).ok()
    }

    fn is_in_upkeep(&self) -> Result<bool> {
        Ok(self.length(LEASE)?.is_some() && self.read(LEASE, 0, u64::MAX)?.is_some_and(|it| is_current(&it)))
    }

    fn sync(&self) -> Result<()> {
        Ok(())
    }
}
