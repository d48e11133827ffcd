//! A repository's own config may say who commits, and how they log in.

const PERSONAL_SECTIONS: [&str; 6] = ["user", "author", "committer", "credential", "http", "url"];

pub fn without_its_user(config: &str) -> String {
    let mut is_personal = false;
    let shared = config.split_inclusive('\n').filter(|line| {
        if let Some(header) = line.trim_start().strip_prefix('[') {
            let section = header.split([' ', '\t', '.', ']']).next().unwrap_or_default();
            is_personal = PERSONAL_SECTIONS.contains(&&*section.to_ascii_lowercase());
        }
        !is_personal
    });
    shared.map(|line| without_login(line).unwrap_or_else(|| line.to_owned())).collect()
}

/// Over SSH the part before the `@` is the server's account, which everyone needs.
fn without_login(line: &str) -> Option<String> {
    let (start, rest) = line.split_once("://")?;
    let at = rest.split('/').next()?.rfind('@')?;
    (start.ends_with("http") || start.ends_with("https"))
        .then(|| format!("{start}://{}", &rest[at + 1..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_user_and_their_logins_go_and_the_rest_stays() {
        let config = r#"[core]
  bare = false
[User] name = Alice
  email = alice@example.com
[remote "origin"]
  url = https://alice:p@ss@git.example/@team/r.git
  pushurl = ssh://git@git.example/r.git
[http "https://git.example/"]
  extraheader = Authorization: Bearer token
[userland]
  url = https://git.example/@team"#;
        let shared = r#"[core]
  bare = false
[remote "origin"]
  url = https://git.example/@team/r.git
  pushurl = ssh://git@git.example/r.git
[userland]
  url = https://git.example/@team"#;
        assert_eq!(without_its_user(config), shared);
    }
}
