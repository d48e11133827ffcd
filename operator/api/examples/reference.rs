//! Prints `docs/api.md` from the CRDs' schemas.

use serde_json::Value;

/// Schema keywords that are shown as a label and their value.
const LIMITS: [(&str, &str); 8] = [
    ("default", "Default"),
    ("minimum", "Minimum"),
    ("maximum", "Maximum"),
    ("minLength", "Min length"),
    ("maxLength", "Max length"),
    ("minItems", "Min items"),
    ("maxItems", "Max items"),
    ("maxProperties", "Max keys"),
];

#[cfg_attr(test, allow(dead_code))]
fn main() {
    print!("{}", page());
}

pub fn page() -> String {
    let crds: Vec<_> = sandyard_api::crds().iter().map(|crd| serde_json::json!(crd.spec)).collect();
    let kinds: Vec<_> = crds.iter().map(|crd| link(text(&crd["names"]["kind"]))).collect();
    let text = format!(
        "# API reference\n\n{}\n\n`kubectl explain` shows the same text. \
         `e2e/generate` writes this page from the types.\n",
        kinds.join(" · ")
    );
    let mut page = Page { text, tables: Vec::new() };
    crds.iter().for_each(|crd| page.kind(crd));
    page.text
}

struct Page<'a> {
    text: String,
    /// Each shape of object that has a table, with its heading. A second use links to the first.
    tables: Vec<([&'a Value; 3], String)>,
}

impl<'a> Page<'a> {
    fn kind(&mut self, crd: &'a Value) {
        let (kind, version) = (text(&crd["names"]["kind"]), &crd["versions"][0]);
        let schema = &version["schema"]["openAPIV3Schema"];
        let names = [&crd["names"]["plural"]].into_iter().chain(list(&crd["names"]["shortNames"]));
        self.text += &format!(
            "\n## {kind}\n\n{}\n\n| `apiVersion` | Scope | Names for kubectl |\n|---|---|---|\n| `{}/{}` | {} | {} |\n",
            text(&schema["description"]),
            text(&crd["group"]),
            text(&version["name"]),
            text(&crd["scope"]),
            code(names),
        );
        self.bullets(checks(schema));
        for part in ["spec", "status"] {
            self.table(format!("{kind}.{part}"), &schema["properties"][part]);
        }
    }

    /// The table of an object's fields, followed by those of the objects within it.
    fn table(&mut self, path: String, object: &'a Value) {
        self.text += &format!("\n### {path}\n");
        self.bullets(checks(object));
        self.text += "\n| Field | Type | Meaning | Rules |\n|---|---|---|---|\n";
        let mut inner = Vec::new();
        for (name, field) in object["properties"].as_object().into_iter().flatten() {
            let required = list(&object["required"]).any(|required| required == name);
            let rules = required.then(|| "**Required**".to_owned()).into_iter().chain(rules(field));
            let cells = [
                format!("`{name}`"),
                self.type_of(&format!("{path}.{name}"), field, &mut inner),
                text(&field["description"]).to_owned(),
                rules.collect::<Vec<_>>().join("<br>"),
            ];
            let cells = cells.map(|cell| cell.replace('\n', " ").replace('|', r"\|"));
            self.text += &format!("| {} |\n", cells.join(" | "));
        }
        inner.into_iter().for_each(|(path, object)| self.table(path, object));
    }

    /// Adds to `inner` an object that has no table yet.
    fn type_of(
        &mut self,
        path: &str,
        schema: &'a Value,
        inner: &mut Vec<(String, &'a Value)>,
    ) -> String {
        if let Some(item) = schema.get("items") {
            format!("list of {}", self.type_of(path, item, inner))
        } else if let Some(value) = schema.get("additionalProperties") {
            format!("map of {}", self.type_of(path, value, inner))
        } else if schema.get("properties").is_some() {
            let shape =
                ["properties", "required", "x-kubernetes-validations"].map(|key| &schema[key]);
            let known = self.tables.iter().find(|(known, _)| *known == shape);
            let heading = known.map_or(path, |(_, heading)| heading).to_owned();
            if known.is_none() {
                self.tables.push((shape, path.to_owned()));
                inner.push((path.to_owned(), schema));
            }
            format!("[object](#{})", anchor(&heading))
        } else if let Some(values) = schema.get("enum") {
            code(list(values).filter(|value| !value.is_null()))
        } else if schema["format"] == "date-time" {
            "time".to_owned()
        } else {
            schema["type"].as_str().unwrap_or("integer or string").to_owned()
        }
    }

    fn bullets(&mut self, lines: impl Iterator<Item = String>) {
        let bullets: String = lines.map(|line| format!("\n- {line}")).collect();
        if !bullets.is_empty() {
            self.text += &format!("{bullets}\n");
        }
    }
}

/// What the API server demands of a value. An object's own checks go above its table instead.
fn rules(schema: &Value) -> Vec<String> {
    let mut found: Vec<_> = LIMITS
        .iter()
        .filter_map(|(keyword, label)| Some(format!("{label}: {}", scalar(schema.get(keyword)?))))
        .collect();
    found.extend(schema.get("pattern").map(|pattern| format!("Pattern: {}", code([pattern]))));
    let keys = schema.get("x-kubernetes-list-map-keys");
    found.extend(keys.map(|keys| format!("Unique by {}", code(list(keys)))));
    if schema.get("properties").is_none() {
        found.extend(checks(schema));
    }
    let members = ["items", "additionalProperties"].into_iter().filter_map(|key| schema.get(key));
    found.extend(members.flat_map(rules).map(|rule| format!("Each: {rule}")));
    found
}

/// The CEL rules, in the words with which they refuse.
fn checks(schema: &Value) -> impl Iterator<Item = String> {
    list(&schema["x-kubernetes-validations"]).map(|rule| {
        let field = rule["fieldPath"].as_str().map(|path| format!(" of `{}`", &path[1..]));
        let words = rule.get("message").unwrap_or(&rule["rule"]);
        format!("Check{}: {}", field.unwrap_or_default(), text(words))
    })
}

fn scalar(value: &Value) -> String {
    value.as_f64().map_or_else(|| format!("`{value}`"), |number| number.to_string())
}

fn code<'a>(values: impl IntoIterator<Item = &'a Value>) -> String {
    values.into_iter().map(|value| format!("`{}`", text(value))).collect::<Vec<_>>().join(", ")
}

fn link(heading: &str) -> String {
    format!("[{heading}](#{})", anchor(heading))
}

fn anchor(heading: &str) -> String {
    heading.replace('.', "").to_lowercase()
}

fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
