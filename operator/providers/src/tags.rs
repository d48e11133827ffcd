//! The tags that prove a VM is ours and say whose it is. They outlive the cluster, so their format
//! is a stored one.

/// There are five because that is the fewest that any vendor allows.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Tags {
    pub installation: String,
    pub namespace: String,
    pub name: String,
    pub role: Role,
    /// Which of a workspace's VMs, or which of a golden's revisions.
    pub number: u32,
    /// What the disk was made from: for a fork the snapshot that it should start from, and for a
    /// golden the fingerprint of its recipe.
    pub origin: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, strum::Display, strum::EnumString)]
#[strum(serialize_all = "lowercase")]
pub enum Role {
    Workspace,
    Golden,
    Trial,
}

impl Tags {
    /// The key by which to filter a vendor's list.
    pub const INSTALLATION: &str = "sandyard-installation";
    const NAMESPACE: &str = "sandyard-namespace";
    const NAME: &str = "sandyard-name";
    const ROLE: &str = "sandyard-role";
    const ORIGIN: &str = "sandyard-origin";
    const NO_ORIGIN: &str = "none";

    /// Always all five, so that a fork inherits none from its golden.
    pub fn to_pairs(&self) -> [(&'static str, String); 5] {
        [
            (Self::INSTALLATION, self.installation.clone()),
            (Self::NAMESPACE, self.namespace.clone()),
            (Self::NAME, self.name.clone()),
            (Self::ROLE, format!("{}-{}", self.role, self.number)),
            (Self::ORIGIN, self.origin.as_deref().unwrap_or(Self::NO_ORIGIN).to_owned()),
        ]
    }

    /// `None` unless all five are there and well formed: such a VM is not ours.
    pub fn parse<'a>(tag: impl Fn(&str) -> Option<&'a String>) -> Option<Self> {
        let (role, number) = tag(Self::ROLE)?.split_once('-')?;
        Some(Self {
            installation: tag(Self::INSTALLATION)?.clone(),
            namespace: tag(Self::NAMESPACE)?.clone(),
            name: tag(Self::NAME)?.clone(),
            role: role.parse().ok()?,
            number: number.parse().ok()?,
            origin: Some(tag(Self::ORIGIN)?.clone()).filter(|origin| origin != Self::NO_ORIGIN),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashMap;

    use super::*;

    #[test]
    fn the_stored_format_is_read_and_written_unchanged() {
        let stored = [
            ("sandyard-installation", "prod-eu"),
            ("sandyard-namespace", "team-a"),
            ("sandyard-name", "alice.dev"),
            ("sandyard-role", "workspace-2"),
            ("sandyard-origin", "none"),
        ]
        .map(|(key, value)| (key, value.to_owned()));
        let mut map = HashMap::from(stored.clone());
        let tags = Tags::parse(|key| map.get(key)).unwrap();
        assert_eq!((tags.role, tags.number, &tags.origin), (Role::Workspace, 2, &None));
        assert_eq!(tags.to_pairs(), stored);

        map.remove("sandyard-namespace");
        assert_eq!(Tags::parse(|key| map.get(key)), None);
    }
}
