//! The server's side of a SASL login: PLAIN, or GSSAPI and the protection of the frames after it.

use bytes::BytesMut;
use itertools::Itertools;
use skep_auth::kerberos::{KerberosError, SecurityContext};
use skep_auth::{Login, Mechanism, Peer, Refusal};
use skep_thrift::sasl::{self, Choice, Plain, Qop, Step};
use skep_thrift::{SecurityLayer, Transport};

use super::{LIMITS, Server};

/// The largest token that clients are asked to send. Java ignores it and sends each message as one.
const OFFERED_TOKEN_BYTES: u32 = 1 << 20;
const MAX_FRAME_BYTES: usize = LIMITS.bytes + 1024;
/// A client that takes less would need a frame for every few bytes.
const MIN_TOKEN_BYTES: usize = 512;
/// A larger token would hold a thread for milliseconds, and keep the client waiting for its end.
const MAX_TOKEN_BYTES: usize = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub(super) enum LoginError {
    #[error(transparent)]
    Refused(#[from] Box<Refusal>),
    #[error(transparent)]
    Wire(#[from] skep_thrift::Error),
    #[error(transparent)]
    Kerberos(#[from] KerberosError),
    #[error("delegation tokens (DIGEST-MD5) are not supported; log in with a Kerberos ticket")]
    DelegationToken,
    #[error("the SASL mechanism must be GSSAPI or PLAIN")]
    UnknownMechanism,
    #[error("the protection {chosen} is not offered; connect with saslQop={}", offered.iter().join(" or "))]
    WrongQop { chosen: Qop, offered: Vec<Qop> },
    #[error("the client's largest SASL token must be at least {MIN_TOKEN_BYTES} bytes")]
    TinyTokens,
    #[error("the SASL authorization identity is another user's; ask with hive.server2.proxy.user instead")]
    OtherIdentity,
    #[error("the login took too long")]
    TimedOut,
}

/// A login under way. What it has learnt is kept for the audit log, in case it fails.
pub(super) struct Negotiation<'a> {
    server: &'a Server,
    peer: Peer,
    mechanism: Mechanism,
    principal: Option<String>,
}

impl<'a> Negotiation<'a> {
    pub(super) fn new(server: &'a Server, peer: Peer) -> Self {
        Self { server, peer, mechanism: Mechanism::None, principal: None }
    }

    /// Leaves the transport ready for calls.
    pub(super) async fn run(&mut self, transport: &mut Transport) -> Result<Login, LoginError> {
        let (login, layer) = match sasl::receive_start(transport).await?.as_ref() {
            b"PLAIN" => (self.plain(transport).await?, None),
            b"GSSAPI" => self.gssapi(transport).await?,
            b"DIGEST-MD5" => return Err(LoginError::DelegationToken),
            _ => return Err(LoginError::UnknownMechanism),
        };
        sasl::send(transport, Step::Complete, &[]).await?;
        transport.start_frames(MAX_FRAME_BYTES, layer);
        Ok(login)
    }

    pub(super) async fn fail(self, transport: Transport, error: &LoginError) {
        match error {
            LoginError::Refused(refusal) => self.server.audit_refusal(refusal),
            _ => {
                self.server.audit_refused(self.mechanism, self.principal.as_deref(), self.peer.address, error)
            }
        }
        refuse(transport, Step::Bad, &error.to_string()).await;
    }

    async fn plain(&self, transport: &mut Transport) -> Result<Login, LoginError> {
        let message = sasl::receive(transport).await?;
        let Plain { act_as, user, password } = Plain::parse(&message)?;
        if !act_as.is_empty() && act_as != user {
            return Err(LoginError::OtherIdentity);
        }
        Ok(self.server.authenticator.password(user, password, self.peer).await?)
    }

    async fn gssapi(
        &mut self,
        transport: &mut Transport,
    ) -> Result<(Login, Option<Box<dyn SecurityLayer>>), LoginError> {
        self.mechanism = Mechanism::Kerberos;
        let token = sasl::receive(transport).await?;
        let (verified, mut context) = self.server.authenticator.gssapi(&token, self.peer).await?;
        let login = verified.login;
        self.principal.clone_from(&login.principal);
        if !verified.reply.is_empty() {
            sasl::send(transport, Step::Ok, &verified.reply).await?;
            sasl::receive(transport).await?;
        }

        let offered = &self.server.config.qops;
        sasl::send(transport, Step::Ok, &context.wrap(&sasl::offer(offered, OFFERED_TOKEN_BYTES), false)?)
            .await?;
        let answer = sasl::receive(transport).await?;
        let answer = context.unwrap(&answer, false)?;
        let Choice { qop, max_token, act_as } = Choice::parse(&answer)?;
        if !offered.contains(&qop) {
            return Err(LoginError::WrongQop { chosen: qop, offered: offered.clone() });
        }
        if ![Some(""), Some(login.user.as_str()), login.principal.as_deref()].contains(&Some(act_as)) {
            return Err(LoginError::OtherIdentity);
        }
        if qop == Qop::Auth {
            return Ok((login, None));
        }
        if max_token < MIN_TOKEN_BYTES {
            return Err(LoginError::TinyTokens);
        }
        let encrypt = qop == Qop::Confidentiality;
        let max_plain = context.wrap_size_limit(max_token.min(MAX_TOKEN_BYTES) as u32, encrypt)?;
        Ok((login, Some(Box::new(KerberosLayer { context, encrypt, max_plain }))))
    }
}

/// Tells the client why, in the form that beeline prints, and hangs up.
pub(super) async fn refuse(mut transport: Transport, step: Step, reason: &str) {
    if sasl::send(&mut transport, step, reason.as_bytes()).await.is_ok() {
        transport.close().await;
    }
}

struct KerberosLayer {
    context: SecurityContext,
    encrypt: bool,
    max_plain: usize,
}

impl SecurityLayer for KerberosLayer {
    fn max_plain(&self) -> usize {
        self.max_plain
    }

    fn wrap(&mut self, plain: &[u8], token: &mut BytesMut) -> skep_thrift::LayerResult {
        token.extend_from_slice(&self.context.wrap(plain, self.encrypt)?);
        Ok(())
    }

    fn unwrap(&mut self, token: &[u8], plain: &mut BytesMut) -> skep_thrift::LayerResult {
        plain.extend_from_slice(&self.context.unwrap(token, self.encrypt)?);
        Ok(())
    }
}
