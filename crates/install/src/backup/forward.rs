//! A connection to a port on a pod's loopback, through the API server of the pod's cluster.

use anyhow::{Context, Result};
use flotilla_runtime::Client;
use futures::{SinkExt, StreamExt};
use tokio::io::{self, AsyncReadExt, AsyncWriteExt, DuplexStream};

/// Each message starts with the number of its channel. The other one has errors, and then the stream ends.
const DATA: u8 = 0;
const BUFFER_BYTES: usize = 32 << 10;

pub async fn open(client: &Client, namespace: &str, pod: &str, port: u16) -> Result<DuplexStream> {
    let path = format!("/api/v1/namespaces/{namespace}/pods/{pod}/portforward?ports={port}");
    let socket = client.websocket(&path).await.with_context(|| format!("cannot forward a port of the pod {pod}"))?;
    let (mut sink, mut source) = socket.into_stream().split();
    let (near, far) = io::duplex(BUFFER_BYTES);
    let (mut outgoing, mut incoming) = io::split(far);
    let sending = async move {
        let mut buffer = vec![DATA; BUFFER_BYTES];
        while let Ok(count @ 1..) = outgoing.read(&mut buffer[1..]).await {
            sink.send(buffer[..=count].to_vec().into()).await.ok()?;
        }
        sink.close().await.ok()
    };
    let receiving = async move {
        // A channel opens with the port's number.
        let mut preamble = size_of::<u16>();
        while let Some(Ok(message)) = source.next().await {
            if message.is_binary()
                && let [DATA, bytes @ ..] = &message.into_data()[..]
            {
                incoming.write_all(bytes.get(std::mem::take(&mut preamble)..)?).await.ok()?;
            }
        }
        Some(())
    };
    tokio::spawn(async move {
        tokio::select! {
            _ = sending => {}
            _ = receiving => {}
        }
    });
    Ok(near)
}
