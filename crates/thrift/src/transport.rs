//! A connection as a stream of plain bytes, whatever framing and protection it has on the wire.

use std::time::Duration;

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{Error, Result};

/// The most that one read makes room for, so that memory follows the bytes that have arrived and
/// not the length that the peer claims.
const READ_SIZE: usize = 16 << 10;
const FRAME_HEADER: usize = 4;
/// How long a refused peer gets to finish sending.
const LINGER: Duration = Duration::from_secs(2);

pub type LayerResult = std::result::Result<(), Box<dyn std::error::Error + Send + Sync>>;

/// The integrity or confidentiality that a SASL mechanism gives each frame.
pub trait SecurityLayer: Send {
    /// The most plain bytes whose token the peer accepts.
    fn max_plain(&self) -> usize;

    /// Appends the token for `plain`.
    fn wrap(&mut self, plain: &[u8], token: &mut BytesMut) -> LayerResult;

    /// Appends the contents of `token`, or fails if it is not protected as was agreed.
    fn unwrap(&mut self, token: &[u8], plain: &mut BytesMut) -> LayerResult;
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}
impl<S: AsyncRead + AsyncWrite + Send + Unpin> Stream for S {}

struct Framing {
    max_frame: usize,
    layer: Option<Box<dyn SecurityLayer>>,
    /// The contents of frames that have been opened and not yet consumed.
    plain: BytesMut,
}

pub struct Transport {
    stream: Box<dyn Stream>,
    received: BytesMut,
    framing: Option<Framing>,
}

impl Transport {
    /// Starts without frames, as NOSASL and a SASL negotiation need.
    pub fn new(stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static) -> Self {
        Self { stream: Box::new(stream), received: BytesMut::new(), framing: None }
    }

    /// Reads a message that has already arrived, such as the body of an HTTP request.
    pub fn from_bytes(message: Bytes) -> Self {
        Self { received: message.into(), ..Self::new(tokio::io::empty()) }
    }

    /// Switches to the frames that follow a successful SASL negotiation.
    pub fn start_frames(&mut self, max_frame: usize, layer: Option<Box<dyn SecurityLayer>>) {
        self.framing = Some(Framing { max_frame, layer, plain: BytesMut::new() });
    }

    /// The next `length` plain bytes. The caller has checked `length` against its limit.
    pub(crate) async fn take(&mut self, length: usize) -> Result<Bytes> {
        Ok(self.fill(length).await?.split_to(length).freeze())
    }

    pub(crate) async fn take_array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let mut bytes = [0; N];
        self.fill(N).await?.copy_to_slice(&mut bytes);
        Ok(bytes)
    }

    async fn fill(&mut self, length: usize) -> Result<&mut BytesMut> {
        let Some(framing) = &mut self.framing else {
            receive(&mut self.stream, &mut self.received, length).await?;
            return Ok(&mut self.received);
        };
        // A message may span frames: Cyrus SASL splits the large ones.
        while framing.plain.len() < length {
            receive(&mut self.stream, &mut self.received, FRAME_HEADER).await?;
            let size = self.received.get_u32() as usize;
            if size > framing.max_frame {
                return Err(Error::TooLarge { what: "a SASL frame's size", limit: framing.max_frame });
            }
            receive(&mut self.stream, &mut self.received, size).await?;
            let frame = self.received.split_to(size);
            match &mut framing.layer {
                Some(layer) => layer.unwrap(&frame, &mut framing.plain).map_err(Error::Unprotected)?,
                None => framing.plain.unsplit(frame),
            }
        }
        Ok(&mut framing.plain)
    }

    /// Sends a message, in one write unless it needs several tokens.
    pub async fn send(&mut self, message: &[u8]) -> Result<()> {
        match &mut self.framing {
            None => write(&mut self.stream, message).await?,
            Some(Framing { layer: None, .. }) => {
                let header = frame_header(message.len())?;
                write(&mut self.stream, Buf::chain(header.as_slice(), message)).await?;
            }
            Some(Framing { layer: Some(layer), .. }) => {
                // Each token leaves as it is made, so the peer decrypts one while we encrypt the next.
                let mut frame = BytesMut::new();
                for plain in message.chunks(layer.max_plain().max(1)) {
                    frame.clear();
                    frame.put_bytes(0, FRAME_HEADER);
                    layer.wrap(plain, &mut frame).map_err(Error::Protect)?;
                    let header = frame_header(frame.len() - FRAME_HEADER)?;
                    frame[..FRAME_HEADER].copy_from_slice(&header);
                    write(&mut self.stream, frame.as_ref()).await?;
                    if plain.len() < message.len() {
                        tokio::task::yield_now().await;
                    }
                }
            }
        }
        self.stream.flush().await.map_err(Error::Write)
    }

    /// Resolves if the peer goes away. What it sends meanwhile is kept for later reads.
    pub async fn disconnected(&mut self) {
        while self.received.len() < READ_SIZE {
            let wanted = self.received.len() + 1;
            if receive(&mut self.stream, &mut self.received, wanted).await.is_err() {
                return;
            }
        }
        std::future::pending().await
    }

    /// Closes the connection so that the peer can still read the last message. Dropping a socket
    /// with unread input would reset it, and the peer would never see why it was refused.
    pub async fn close(mut self) {
        let drain = async {
            self.stream.shutdown().await?;
            tokio::io::copy(&mut self.stream, &mut tokio::io::sink()).await
        };
        let _ = tokio::time::timeout(LINGER, drain).await;
    }
}

async fn receive(stream: &mut Box<dyn Stream>, buffer: &mut BytesMut, length: usize) -> Result<()> {
    while buffer.len() < length {
        if buffer.capacity() - buffer.len() < READ_SIZE / 4 {
            buffer.reserve(READ_SIZE);
        }
        if stream.read_buf(buffer).await.map_err(Error::Read)? == 0 {
            return Err(Error::Closed);
        }
    }
    Ok(())
}

async fn write(stream: &mut Box<dyn Stream>, mut bytes: impl Buf) -> Result<()> {
    stream.write_all_buf(&mut bytes).await.map_err(Error::Write)
}

pub(crate) fn frame_header(length: usize) -> Result<[u8; FRAME_HEADER]> {
    i32::try_from(length)
        .map(i32::to_be_bytes)
        .map_err(|_| Error::TooLarge { what: "a reply's size", limit: i32::MAX as usize })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tokens of at most three bytes behind a marker.
    struct Marked;

    impl SecurityLayer for Marked {
        fn max_plain(&self) -> usize {
            3
        }

        fn wrap(&mut self, plain: &[u8], token: &mut BytesMut) -> LayerResult {
            token.put_u8(b'#');
            token.put_slice(plain);
            Ok(())
        }

        fn unwrap(&mut self, token: &[u8], plain: &mut BytesMut) -> LayerResult {
            plain.put_slice(token.strip_prefix(b"#").ok_or("no marker")?);
            Ok(())
        }
    }

    fn framed(wire: &'static [u8], layer: Option<Box<dyn SecurityLayer>>) -> Transport {
        let mut transport = Transport::from_bytes(Bytes::from_static(wire));
        transport.start_frames(16, layer);
        transport
    }

    #[tokio::test]
    async fn reads_across_frames() {
        let mut transport = framed(b"\0\0\0\x02ab\0\0\0\0\0\0\0\x03cde", None);
        assert_eq!(transport.take(4).await.unwrap(), "abcd");
        assert_eq!(transport.take_array().await.unwrap(), *b"e");
        assert!(matches!(transport.take(1).await, Err(Error::Closed)));
    }

    #[tokio::test]
    async fn refuses_a_frame_by_its_header() {
        assert!(matches!(framed(b"\0\0\0\x11", None).take(1).await, Err(Error::TooLarge { .. })));
    }

    #[tokio::test]
    async fn checks_the_protection_of_every_frame() {
        let mut transport = framed(b"\0\0\0\x02#a\0\0\0\x01b", Some(Box::new(Marked)));
        assert_eq!(transport.take(1).await.unwrap(), "a");
        assert!(matches!(transport.take(1).await, Err(Error::Unprotected(_))));
    }

    #[tokio::test]
    async fn cuts_a_message_to_the_peers_maximum() {
        let (near, mut far) = tokio::io::duplex(64);
        let mut transport = Transport::new(near);
        transport.start_frames(16, Some(Box::new(Marked)));
        transport.send(b"abcde").await.unwrap();
        drop(transport);
        let mut wire = Vec::new();
        far.read_to_end(&mut wire).await.unwrap();
        assert_eq!(wire, b"\0\0\0\x04#abc\0\0\0\x03#de");
    }

    #[tokio::test]
    async fn watching_for_a_disconnect_loses_no_input() {
        let (near, mut far) = tokio::io::duplex(64);
        let mut transport = Transport::new(near);
        far.write_all(b"next").await.unwrap();
        drop(far);
        transport.disconnected().await;
        assert_eq!(transport.take(4).await.unwrap(), "next");
    }
}
