//! Owning wrappers around the GSSAPI calls that we use.
//!
//! The `libgssapi` crate is not enough: it takes no keytab, has no wrap size limit, and hides whether a
//! message was encrypted. Every call below passes live handles that a wrapper owns, input buffers that
//! outlive the call and are only read, and outputs that a wrapper releases when dropped.

use std::ffi::{CStr, CString, c_char, c_int};
use std::ops::Deref;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::time::Duration;

use libgssapi_sys as sys;

const KERBEROS: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
/// The identifier that Windows gives Kerberos inside SPNEGO.
const KERBEROS_ON_WINDOWS: &[u8] = b"\x2a\x86\x48\x82\xf7\x12\x01\x02\x02";
const SPNEGO: &[u8] = b"\x2b\x06\x01\x05\x05\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";

fn oid(bytes: &'static [u8]) -> sys::gss_OID_desc {
    sys::gss_OID_desc { length: bytes.len() as u32, elements: bytes.as_ptr().cast_mut().cast() }
}

fn input(bytes: &[u8]) -> sys::gss_buffer_desc {
    sys::gss_buffer_desc { length: bytes.len(), value: bytes.as_ptr().cast_mut().cast() }
}

/// The Kerberos token that a SPNEGO token wraps: the tag 0x60, a length of two bytes, the mechanism's
/// identifier and the type AP-REQ. Good enough to explain a refusal, which is all that it is used for.
pub(super) fn inside_spnego(token: &[u8]) -> Option<&[u8]> {
    let marker = [b"\x06\x09", KERBEROS, b"\x01\x00"].concat();
    let at = token.windows(marker.len()).position(|window| window == marker)?;
    let inner = token.get(at.checked_sub(4).filter(|&start| start > 0)?..)?;
    let &[0x60, 0x82, high, low, ..] = inner else { return None };
    inner.get(..4 + usize::from(u16::from_be_bytes([high, low])))
}

/// A failure in the library's own words.
#[derive(Debug, thiserror::Error)]
#[error("{text}")]
pub struct GssError {
    minor: u32,
    text: String,
}

impl GssError {
    /// Must run on the thread that failed: the library keeps its detailed message there.
    fn new(major: u32, minor: u32) -> Self {
        let describe = |code, kind: u32| {
            let mut text = Buffer::empty();
            // SAFETY: see the module's documentation.
            unsafe { sys::gss_display_status(&mut 0, code, kind as c_int, null_mut(), &mut 0, &mut text.0) };
            String::from_utf8_lossy(&text).trim_end_matches('\0').to_owned()
        };
        let detail = (minor != 0).then(|| describe(minor, sys::GSS_C_MECH_CODE));
        // A mechanism that gives no reason is reported with the text of errno 0.
        let detail = detail.filter(|text| !matches!(text.as_str(), "" | "Success" | "Unknown error"));
        Self { minor, text: detail.unwrap_or_else(|| describe(major, sys::GSS_C_GSS_CODE)) }
    }

    /// The Kerberos error code.
    pub(super) fn code(&self) -> i32 {
        self.minor.cast_signed()
    }
}

/// Runs a call that takes the minor status first. Only plain success passes, so that the supplementary
/// codes for repeated and reordered messages are errors too.
fn check(call: impl FnOnce(*mut u32) -> u32) -> Result<(), GssError> {
    let mut minor = 0;
    match call(&mut minor) {
        sys::GSS_S_COMPLETE => Ok(()),
        major => Err(GssError::new(major, minor)),
    }
}

/// Bytes that the library allocated.
pub struct Buffer(sys::gss_buffer_desc);

// SAFETY: a buffer is plain heap memory with one owner.
unsafe impl Send for Buffer {}
// SAFETY: it is never changed through a shared reference.
unsafe impl Sync for Buffer {}

impl Buffer {
    fn empty() -> Self {
        Self(sys::gss_buffer_desc { length: 0, value: null_mut() })
    }
}

impl Deref for Buffer {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        if self.0.value.is_null() {
            return &[];
        }
        // SAFETY: the library wrote `length` bytes at `value`, and they live until `drop`.
        unsafe { std::slice::from_raw_parts(self.0.value.cast(), self.0.length) }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        // SAFETY: the buffer is empty or the library's, and is released once.
        unsafe { sys::gss_release_buffer(&mut 0, &mut self.0) };
    }
}

pub(super) struct Name(sys::gss_name_t);

// SAFETY: handles are not tied to a thread; they only must not be used by two at once.
unsafe impl Send for Name {}

impl Name {
    /// Takes the name as written: unlike a host-based name, it is never looked up in DNS.
    pub fn principal(text: &str) -> Result<Self, GssError> {
        let mut name = Self(null_mut());
        let (mut text, mut kind) = (input(text.as_bytes()), oid(PRINCIPAL_NAME));
        // SAFETY: see the module's documentation.
        check(|minor| unsafe { sys::gss_import_name(minor, &mut text, &mut kind, &mut name.0) })?;
        Ok(name)
    }

    /// The name with the default realm added, if it had none.
    pub fn qualified(&self) -> Result<String, GssError> {
        let (mut full, mut kerberos) = (Self(null_mut()), oid(KERBEROS));
        // SAFETY: see the module's documentation.
        check(|minor| unsafe { sys::gss_canonicalize_name(minor, self.0, &raw mut kerberos, &mut full.0) })?;
        full.text()
    }

    pub fn text(&self) -> Result<String, GssError> {
        let mut text = Buffer::empty();
        // SAFETY: see the module's documentation.
        check(|minor| unsafe { sys::gss_display_name(minor, self.0, &mut text.0, null_mut()) })?;
        // A lossy conversion would let two principals share one name.
        String::from_utf8(text.to_vec())
            .map_err(|_| GssError { minor: 0, text: "the principal is not valid UTF-8".to_owned() })
    }
}

impl Drop for Name {
    fn drop(&mut self) {
        // SAFETY: the handle is null or ours, and is released once.
        unsafe { sys::gss_release_name(&mut 0, &mut self.0) };
    }
}

pub(super) struct Credential(sys::gss_cred_id_t);

// SAFETY: as for `Name`.
unsafe impl Send for Credential {}

impl Credential {
    pub fn default_client() -> Self {
        Self(null_mut())
    }

    pub fn accepting(name: &Name, keytab: &Path) -> Result<Self, GssError> {
        let store = [(c"keytab", keytab_name(keytab))];
        Self::acquire(name, sys::GSS_C_ACCEPT, &mut [oid(KERBEROS), oid(SPNEGO)], &store)
    }

    /// Tickets are kept in a cache of the process's own, so that no user's cache is read or overwritten.
    pub fn initiating(principal: &str, keytab: &Path) -> Result<Self, GssError> {
        let store = [(c"client_keytab", keytab_name(keytab)), (c"ccache", own_cache(principal))];
        Self::acquire(&Name::principal(principal)?, sys::GSS_C_INITIATE, &mut [oid(KERBEROS)], &store)
    }

    fn acquire(
        name: &Name,
        usage: u32,
        mechanisms: &mut [sys::gss_OID_desc],
        store: &[(&CStr, Vec<u8>)],
    ) -> Result<Self, GssError> {
        let values: Result<Vec<_>, _> = store.iter().map(|(_, value)| CString::new(value.clone())).collect();
        let values = values.map_err(|error| GssError { minor: 0, text: error.to_string() })?;
        let mut elements: Vec<_> = std::iter::zip(store, &values)
            .map(|((key, _), value)| sys::gss_key_value_element_desc {
                key: key.as_ptr(),
                value: value.as_ptr(),
            })
            .collect();
        let store =
            sys::gss_key_value_set_desc { count: elements.len() as u32, elements: elements.as_mut_ptr() };
        let mut mechanisms =
            sys::gss_OID_set_desc { count: mechanisms.len(), elements: mechanisms.as_mut_ptr() };
        let mut credential = Self(null_mut());
        // SAFETY: see the module's documentation.
        check(|minor| unsafe {
            sys::gss_acquire_cred_from(
                minor,
                name.0,
                sys::_GSS_C_INDEFINITE,
                &mut mechanisms,
                usage as c_int,
                &store,
                &mut credential.0,
                null_mut(),
                null_mut(),
            )
        })?;
        Ok(credential)
    }
}

fn own_cache(principal: &str) -> Vec<u8> {
    format!("MEMORY:skep-{principal}").into_bytes()
}

/// Makes the cache that [`Credential::initiating`] fills the default one of the calling thread.
pub(super) fn default_to_own_cache(principal: &str) -> Result<(), GssError> {
    // MIT Kerberos and Heimdal both have this call, but the bindings leave out its header.
    unsafe extern "C" {
        fn gss_krb5_ccache_name(minor: *mut u32, name: *const c_char, old: *mut *const c_char) -> u32;
    }
    let cache =
        CString::new(own_cache(principal)).map_err(|error| GssError { minor: 0, text: error.to_string() })?;
    // SAFETY: the library copies the name, and takes null for an old name that is not wanted.
    check(|minor| unsafe { gss_krb5_ccache_name(minor, cache.as_ptr(), null_mut()) })
}

fn keytab_name(path: &Path) -> Vec<u8> {
    [b"FILE:", path.as_os_str().as_bytes()].concat()
}

impl Drop for Credential {
    fn drop(&mut self) {
        // SAFETY: the handle is null or ours, and is released once.
        unsafe { sys::gss_release_cred(&mut 0, &mut self.0) };
    }
}

pub(super) struct Context(sys::gss_ctx_id_t);

// SAFETY: as for `Name`.
unsafe impl Send for Context {}
// SAFETY: every method takes `&mut self`.
unsafe impl Sync for Context {}

pub(super) struct Accepted {
    pub context: Context,
    pub client: Name,
    pub reply: Buffer,
    pub remaining: Duration,
}

impl Context {
    pub fn empty() -> Self {
        Self(null_mut())
    }

    /// Accepts a Kerberos token, bare or inside SPNEGO. Kerberos needs one round, so `None` means that the
    /// client wants some other mechanism.
    pub fn accept(credential: &Credential, token: &[u8]) -> Result<Option<Accepted>, GssError> {
        let (mut context, mut client, mut reply) = (Self::empty(), Name(null_mut()), Buffer::empty());
        let (mut minor, mut seconds, mut mechanism) = (0, 0, null_mut());
        // SAFETY: see the module's documentation.
        let major = unsafe {
            sys::gss_accept_sec_context(
                &mut minor,
                &mut context.0,
                credential.0,
                &mut input(token),
                null_mut(),
                &mut client.0,
                &mut mechanism,
                &mut reply.0,
                null_mut(),
                &mut seconds,
                null_mut(),
            )
        };
        match major {
            sys::GSS_S_COMPLETE => {}
            sys::GSS_S_CONTINUE_NEEDED => return Ok(None),
            _ => return Err(GssError::new(major, minor)),
        }
        // SAFETY: the identifier is null, or the library's and valid at least as long as the context.
        let mechanism = unsafe {
            mechanism.as_ref().map(|oid| std::slice::from_raw_parts(oid.elements.cast(), oid.length as usize))
        };
        let remaining = Duration::from_secs(seconds.into());
        let is_kerberos = matches!(mechanism, Some(KERBEROS | KERBEROS_ON_WINDOWS));
        Ok(is_kerberos.then_some(Accepted { context, client, reply, remaining }))
    }

    /// One step of the client: the first with an empty `reply`, the second with the server's.
    pub fn initiate(
        &mut self,
        credential: &Credential,
        service: &Name,
        reply: &[u8],
    ) -> Result<Buffer, GssError> {
        const FLAGS: u32 = sys::GSS_C_MUTUAL_FLAG
            | sys::GSS_C_REPLAY_FLAG
            | sys::GSS_C_SEQUENCE_FLAG
            | sys::GSS_C_CONF_FLAG
            | sys::GSS_C_INTEG_FLAG;
        let expected = if self.0.is_null() { sys::GSS_S_CONTINUE_NEEDED } else { sys::GSS_S_COMPLETE };
        let (mut minor, mut token) = (0, Buffer::empty());
        // SAFETY: see the module's documentation.
        let major = unsafe {
            sys::gss_init_sec_context(
                &mut minor,
                credential.0,
                &mut self.0,
                service.0,
                &mut oid(KERBEROS),
                FLAGS,
                0,
                null_mut(),
                &mut input(reply),
                null_mut(),
                &mut token.0,
                null_mut(),
                null_mut(),
            )
        };
        if major == expected { Ok(token) } else { Err(GssError::new(major, minor)) }
    }

    /// Returns the token, and whether it is encrypted.
    pub fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<(Buffer, bool), GssError> {
        let (mut token, mut encrypted) = (Buffer::empty(), 0);
        // SAFETY: see the module's documentation.
        check(|minor| unsafe {
            sys::gss_wrap(minor, self.0, encrypt.into(), 0, &mut input(message), &mut encrypted, &mut token.0)
        })?;
        Ok((token, encrypted != 0))
    }

    /// Returns the message, and whether it was encrypted.
    pub fn unwrap(&mut self, token: &[u8]) -> Result<(Buffer, bool), GssError> {
        // MIT Kerberos undoes a token's rotation in place, in spite of the call's contract.
        let mut token = token.to_vec();
        let mut token = sys::gss_buffer_desc { length: token.len(), value: token.as_mut_ptr().cast() };
        let (mut message, mut encrypted) = (Buffer::empty(), 0);
        // SAFETY: see the module's documentation.
        check(|minor| unsafe {
            sys::gss_unwrap(minor, self.0, &mut token, &mut message.0, &mut encrypted, null_mut())
        })?;
        Ok((message, encrypted != 0))
    }

    pub fn wrap_size_limit(&mut self, token_size: u32, encrypt: bool) -> Result<usize, GssError> {
        let mut limit = 0;
        // SAFETY: see the module's documentation.
        check(|minor| unsafe {
            sys::gss_wrap_size_limit(minor, self.0, encrypt.into(), 0, token_size, &mut limit)
        })?;
        Ok(limit as usize)
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the handle is null or ours, and is released once.
        unsafe { sys::gss_delete_sec_context(&mut 0, &mut self.0, null_mut()) };
    }
}
