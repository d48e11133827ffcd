//! The list of vendors: the one place that turns settings into a [`Provider`].

use std::sync::Arc;

use secrecy::SecretString;
use serde::Deserialize;

use crate::blaxel::{self, Blaxel};
use crate::boxcompute::{self, BoxCompute};
use crate::docker::{self, Docker};
use crate::e2b::E2b;
use crate::runtime::Runtime;
use crate::vercel::{self, Vercel};
use crate::{Budget, Provider, Result};

/// A vendor with its settings, in the shape that they have in a Provider's spec.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Vendor {
    Blaxel(blaxel::Settings),
    Boxcompute(boxcompute::Settings),
    Docker(docker::Settings),
    E2b {},
    Runtime {},
    Vercel(vercel::Settings),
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
        match self {
            Self::Blaxel(settings) => format!("blaxel/{}", settings.workspace),
            Self::Boxcompute(_) => "boxcompute".to_owned(),
            Self::Docker(_) => "docker".to_owned(),
            Self::E2b {} => "e2b".to_owned(),
            Self::Runtime {} => "runtime".to_owned(),
            Self::Vercel(settings) => {
                format!("vercel/{}/{}", settings.team_id, settings.project_id)
            }
        }
    }

    /// Checks the settings and makes no call.
    pub fn connect(&self, connection: Connection) -> Result<Arc<dyn Provider>> {
        Ok(match self {
            Self::Blaxel(settings) => Arc::new(Blaxel::new(settings, connection)?),
            Self::Boxcompute(_) => Arc::new(BoxCompute::new(connection)?),
            Self::Docker(settings) => Arc::new(Docker::new(settings, connection)?),
            Self::E2b {} => Arc::new(E2b::new(connection)?),
            Self::Runtime {} => Arc::new(Runtime::new(connection)?),
            Self::Vercel(settings) => Arc::new(Vercel::new(settings, connection)?),
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::ErrorKind;

    fn vendor(spec: Value) -> Vendor {
        serde_json::from_value(spec).unwrap()
    }

    #[test]
    fn an_account_is_named_by_what_cannot_change() {
        assert_eq!(vendor(json!({"docker": {"pullPolicy": "Never"}})).account(), "docker");
        let vercel = json!({"vercel": {"teamId": "t", "projectId": "p", "region": "sfo1"}});
        assert_eq!(vendor(vercel).account(), "vercel/t/p");
    }

    #[test]
    fn bad_settings_are_refused_by_name() {
        let limited = |it| json!({"vercel": {"teamId": "t", "projectId": "p", "sessionLimit": it}});
        for (spec, named) in [
            (json!({"docker": {}}), "endpoint"),
            (limited("soon"), "sessionLimit"),
            (limited("0s"), "sessionLimit"),
        ] {
            let connection = Connection {
                installation: "test".into(),
                endpoint: Some("http://127.0.0.1:9".into()),
                key: Some("key".into()),
                budget: Arc::default(),
            };
            let error = vendor(spec).connect(connection).err().unwrap();
            assert_eq!(error.kind, ErrorKind::Unsupported);
            assert!(error.message.contains(named), "{error}");
        }
    }
}
