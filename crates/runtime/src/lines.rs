//! The body of a watch, which has one event a line.

use std::{error::Error, io};

use bytes::Bytes;
use futures::{Stream, TryStreamExt, stream};
use http_body_util::BodyExt;
use hyper::body::Body;
use tokio::io::{AsyncBufReadExt, AsyncReadExt};
use tokio_util::io::StreamReader;

/// Far above any object that an API server stores.
pub const LINE_LIMIT: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum LineError {
    #[error("the connection broke: {0}")]
    Broken(io::Error),
    #[error("a watch event is larger than {} MiB", .0 >> 20)]
    TooLong(usize),
    #[error("a watch event is not UTF-8")]
    NotText,
}

/// Each line as it arrives, without its line feed. None may be longer than `limit` bytes.
///
/// No buffer is kept between lines, since most watches are silent and one large object would leave it large.
pub fn lines<B>(body: B, limit: usize) -> impl Stream<Item = Result<String, LineError>> + Unpin
where
    B: Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Unpin,
{
    let reader = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
    Box::pin(stream::try_unfold(reader, move |mut reader| async move {
        let mut line = Vec::new();
        if (&mut reader).take(limit as u64 + 1).read_until(b'\n', &mut line).await.map_err(LineError::Broken)? == 0 {
            return Ok(None);
        }
        line.pop_if(|last| *last == b'\n');
        if line.len() > limit {
            return Err(LineError::TooLong(limit));
        }
        Ok(Some((String::from_utf8(line).map_err(|_| LineError::NotText)?, reader)))
    }))
}

#[cfg(test)]
mod tests {
    use futures::StreamExt;
    use http_body_util::StreamBody;
    use hyper::body::Frame;

    use super::*;

    /// An empty chunk stands for a broken connection.
    async fn read(chunks: &[&'static [u8]]) -> Vec<String> {
        let frame =
            |chunk: &&'static [u8]| if chunk.is_empty() { Err("reset") } else { Ok(Frame::data(Bytes::from(*chunk))) };
        let body = StreamBody::new(stream::iter(chunks.iter().map(frame)));
        lines(body, 4).map(|line| line.unwrap_or_else(|error| error.to_string())).collect().await
    }

    #[tokio::test]
    async fn lines_are_whole_wherever_the_chunks_end() {
        assert_eq!(read(&[b"a\nb\xc3", b"\xa9", b"\nc\n"]).await, ["a", "bé", "c"]);
        assert_eq!(read(&[b"a\nb", b""]).await, ["a", "the connection broke: reset"]);
        assert_eq!(read(&[b"abcd", b"\n\nabcd"]).await, ["abcd", "", "abcd"]);
        assert_eq!(read(&[b"abc", b"de"]).await, [LineError::TooLong(4).to_string()]);
        assert_eq!(read(&[b"\xff\n"]).await, [LineError::NotText.to_string()]);
    }
}
