//! The list of vendors: the one place that turns settings into a [`Provider`].

use std::sync::Arc;

use secrecy::SecretString;
use serde::Deserialize;

use crate::{Budget, Provider, Result};

/// A vendor with its settings, in the shape that they have in a Provider's spec.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Vendor {
    Docker(serde_json::Value),
    Vercel(serde_json::Value),
}

/// What every vendor needs besides its own settings.
#[derive(Clone)]
pub struct Connection {
    pub installation: String,
    /// The vendor's usual address if `None`.
    pub endpoint: Option<String>,
    pub key: Option<SecretString>,
    pub budget: Arc<Budget>,
}

impl Vendor {
    /// Names the account, such as `vercel/team_1/prj_1`. Equal names mean the same VMs.
    pub fn account(&self) -> String {
        String::new()
    }

    /// Checks the settings and makes no call.
    pub fn connect(&self, _connection: Connection) -> Result<Arc<dyn Provider>> {
        Err(crate::Error::new(crate::ErrorKind::Unsupported, "no vendor"))
    }
}
