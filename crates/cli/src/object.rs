//! One object of the control plane, as it is named on the command line.

use anyhow::{Result, bail};
use flotilla_insight::load::Named;
use flotilla_runtime::Client;

use crate::verbs::scope::namespace_name;

#[derive(Debug, clap::Args)]
pub struct OneObject {
    /// The object on the control plane; KIND may be a short name, and may end in .GROUP
    #[arg(value_name = "KIND/NAME", index = 1)]
    object: Option<String>,
    /// Its name, if that is not given after a slash
    #[arg(index = 2)]
    name: Option<String>,
    /// The namespace [default for an object: the context's]
    #[arg(short, long, value_parser = namespace_name)]
    namespace: Option<String>,
}

impl OneObject {
    pub fn named(&self) -> Result<Option<Named>> {
        let Some(object) = &self.object else { return Ok(None) };
        let (kind, name) = match (object.split_once('/'), &self.name) {
            (Some(parts), None) => parts,
            (None, Some(name)) => (object.as_str(), name.as_str()),
            (None, None) => bail!("{object:?} is not KIND/NAME; write it as in deployment/web"),
            (Some(_), Some(_)) => bail!("give one object, as in deployment/web"),
        };
        Ok(Some(Named { kind: kind.into(), name: name.into() }))
    }

    pub fn required(&self) -> Result<Named> {
        match self.named()? {
            Some(named) => Ok(named),
            None => bail!("name an object, as in deployment/web"),
        }
    }

    pub fn given_namespace(&self) -> Option<&str> {
        self.namespace.as_deref().filter(|name| !name.is_empty())
    }

    /// Without an object and without `-n` it is empty, which stands for all.
    pub fn namespace<'a>(&'a self, client: &'a Client) -> &'a str {
        self.given_namespace().unwrap_or(if self.object.is_some() { client.default_namespace() } else { "" })
    }
}
