//! What the temporary pod runs, and how a file is asked of it: in lines of JSON, each a value or an error.

use std::net::Ipv4Addr;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flotilla_install::backup::shelf;
use flotilla_install::external_etcd::Address;
use futures::future::try_join_all;
use serde_json::json;
use tokio::io::{self, AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

/// The volume is offered here, and the servers of an external etcd from here on.
pub(super) const FIRST_PORT: u16 = 9000;
/// The first thing that the pod prints.
pub(super) const LISTENING: &str = "listening";
const SILENCE: Duration = Duration::from_secs(60);
const LONGEST_LINE: u64 = 1 << 20;

/// The other side of [`send`].
pub(super) async fn receive(stream: io::DuplexStream, wanted: &str) -> Result<(String, Vec<u8>)> {
    let mut stream = BufReader::new(stream);
    let names: Vec<String> = hear(&mut stream).await?;
    let name = shelf::choose(&names, wanted)?;
    tell(&mut stream, Ok(name)).await?;
    let (size, mut bytes) = (hear::<usize>(&mut stream).await?, Vec::new());
    while bytes.len() < size {
        let count = tokio::time::timeout(SILENCE, stream.read_buf(&mut bytes)).await.unwrap_or(Ok(0))?;
        ensure!(count > 0, "the connection broke; try again");
    }
    Ok((name.clone(), bytes))
}

/// Says the files' names, hears one, and says its size and its bytes.
async fn send(stream: TcpStream, directory: &Path) -> Result<()> {
    let mut stream = BufReader::new(stream);
    let names = shelf::list(directory);
    tell(&mut stream, names.as_ref().map_err(|error| format!("{error:#}"))).await?;
    let name: String = hear(&mut stream).await?;
    ensure!(names?.contains(&name), "there is no such file");
    let opened = tokio::fs::File::open(directory.join(&name)).await;
    let mut file = match opened {
        Ok(file) => file,
        Err(error) => return tell(&mut stream, Err::<(), _>(format!("cannot read {name}: {error}"))).await,
    };
    tell(&mut stream, Ok(file.metadata().await?.len())).await?;
    io::copy(&mut file, &mut stream).await?;
    // A forwarded port may drop what is under way when its server hangs up, so the client does.
    Ok(stream.read(&mut [0]).await.map(drop)?)
}

async fn tell(stream: &mut (impl io::AsyncWrite + Unpin), what: Result<impl serde::Serialize, String>) -> Result<()> {
    Ok(stream.write_all(format!("{}\n", json!(what)).as_bytes()).await?)
}

async fn hear<T: serde::de::DeserializeOwned>(stream: &mut (impl io::AsyncBufRead + Unpin)) -> Result<T> {
    let mut line = String::new();
    tokio::time::timeout(SILENCE, stream.take(LONGEST_LINE).read_line(&mut line)).await.context("no answer")??;
    serde_json::from_str::<Result<T, String>>(&line).context("the connection broke")?.map_err(anyhow::Error::msg)
}

/// In the pod: offers the files of `directory`.
pub async fn offer(directory: &Path) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, FIRST_PORT)).await?;
    println!("{LISTENING}");
    loop {
        if let Err(error) = send(listener.accept().await?.0, directory).await {
            eprintln!("{error:#}");
        }
    }
}

/// In the pod: passes connections on to etcd's servers. TLS goes through it from end to end.
pub async fn relay(servers: &[String]) -> Result<()> {
    let mut routes = Vec::new();
    for (url, port) in servers.iter().zip(FIRST_PORT..) {
        routes.push((TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await?, Address::parse(url)?));
    }
    println!("{LISTENING}");
    try_join_all(routes.into_iter().map(|(listener, address)| pass_on(listener, address))).await.map(drop)
}

async fn pass_on(listener: TcpListener, Address { host, port, .. }: Address) -> Result<()> {
    loop {
        let (mut near, server) = (listener.accept().await?.0, (host.clone(), port));
        tokio::spawn(async move {
            let mut far = TcpStream::connect(server).await.inspect_err(|error| eprintln!("{error}"))?;
            near.set_nodelay(true).and(far.set_nodelay(true))?;
            io::copy_bidirectional(&mut near, &mut far).await
        });
    }
}
