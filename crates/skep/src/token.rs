//! `skep token`.

use std::io::Write;

use clap::Args;

use crate::error::{Error, Result};
use crate::shell::{Client, LoginSettings};

#[derive(Args)]
pub struct Token {
    /// The server: grpc://host:port, grpc+tls://host:port, or beeline's jdbc:hive2:// URL
    #[arg(short, long)]
    url: String,
    #[command(flatten)]
    login: LoginSettings,
}

impl Token {
    pub async fn run(self) -> Result<()> {
        let client = Client::connect(&self.url, &self.login).await?;
        let token = client.token();
        client.close().await;
        writeln!(std::io::stdout(), "{token}").map_err(Error::io("write the token"))
    }
}
