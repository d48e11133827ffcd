//! Holds our requests against a vendor's OpenAPI 3.0 document. It is stricter than the standard:
//! a field or a parameter that the document does not name is a fault, since that is what a
//! misspelling looks like.
//!
//! The documents are the vendors' and are not in this repository. A test that needs one is
//! `#[ignore]`d, and has `openapi` in its name.

use std::collections::BTreeSet;
use std::path::Path;
use std::{env, fs};

use anyhow::{Context, Result, bail, ensure};
use sandyard_sim::{Recording, Simulator};
use serde_json::{Value, json};

const FOLDER: &str = "SANDYARD_VENDOR_SPECS";

/// What has reached the simulator since its switch `record_requests` was set.
pub async fn requests(sim: &Simulator) -> Result<Vec<Recording>> {
    Ok(sim.calls().await?.into_iter().filter_map(|call| call.request).map(|it| *it).collect())
}

pub struct Document(Value);

impl Document {
    pub fn of(vendor: &str) -> Result<Self> {
        let folder = env::var_os(FOLDER).with_context(|| format!("{FOLDER} is not set"))?;
        let path = Path::new(&folder).join(format!("{vendor}-openapi.yml"));
        let text = fs::read_to_string(&path);
        let text = text.with_context(|| format!("cannot read {}", path.display()))?;
        Ok(Self(serde_saphyr::from_str(&text)?))
    }

    /// Returns the operations that were used, such as `GET /vms/{id}`.
    pub fn check(&self, requests: &[Recording]) -> Result<BTreeSet<String>> {
        let check = |it| self.check_request(it).with_context(|| format!("{it:?}"));
        requests.iter().map(check).collect()
    }

    fn check_request(&self, request: &Recording) -> Result<String> {
        let method = request.method.to_lowercase();
        let (path, item) = entries(&self.0["paths"])
            .filter(|(path, item)| fits(path, &request.path) && item.get(&method).is_some())
            .min_by_key(|(path, _)| path.matches('{').count())
            .context("there is no such operation")?;
        let operation = &item[&method];

        let parameters = items(&item["parameters"]).chain(items(&operation["parameters"]));
        let parameters: Vec<_> =
            parameters.map(|it| self.resolve(it)).filter(|it| it["in"] == "query").collect();
        for (name, text) in &request.query {
            let parameter = parameters.iter().find(|it| it["name"] == *name);
            let schema = &parameter.with_context(|| format!("{name} is no parameter"))?["schema"];
            self.check_value(schema, &self.typed(schema, text)).context(name.clone())?;
        }
        for name in parameters.iter().filter(|it| it["required"] == true).map(|it| &it["name"]) {
            ensure!(request.query.iter().any(|(sent, _)| name == sent), "{name} is missing");
        }

        let body = self.resolve(&operation["requestBody"]);
        match request.content_type.as_deref().and_then(|it| it.split(';').next()) {
            None => ensure!(body["required"] != true, "the body is missing"),
            Some(kind) => {
                let content = body["content"].get(kind);
                let content = content.with_context(|| format!("it takes no {kind}"))?;
                if kind == "application/json" {
                    let json = request.json.as_ref().context("the body is not JSON")?;
                    self.check_value(&content["schema"], json)?;
                }
            }
        }
        Ok(format!("{} {path}", request.method))
    }

    fn check_value(&self, schema: &Value, value: &Value) -> Result<()> {
        let schema = &self.merged(schema);
        if value.is_null() {
            ensure!(schema["nullable"] == true, "it may not be null");
            return Ok(());
        }
        if let Some(choices) = schema.get("oneOf").or(schema.get("anyOf")) {
            let is_met = |choice| self.check_value(choice, value).is_ok();
            ensure!(items(choices).any(is_met), "{value} is none of the choices");
            return Ok(());
        }
        let has_type = match schema["type"].as_str() {
            Some("string") => value.is_string(),
            Some("integer") => value.is_i64(),
            Some("number") => value.is_number(),
            Some("boolean") => value.is_boolean(),
            Some("array") => value.is_array(),
            Some("object") => value.is_object(),
            _ => true,
        };
        ensure!(has_type, "{value} is not of type {}", schema["type"]);
        let is_listed = |choices| items(choices).any(|it| it == value);
        ensure!(schema.get("enum").is_none_or(is_listed), "{value} is not in {}", schema["enum"]);
        match value {
            Value::Number(number) => within(schema, ["minimum", "maximum"], number.as_f64()),
            Value::String(text) => {
                within(schema, ["minLength", "maxLength"], Some(text.chars().count() as f64))
            }
            Value::Array(list) => {
                list.iter().try_for_each(|it| self.check_value(&schema["items"], it))
            }
            Value::Object(_) => self.check_fields(schema, value),
            Value::Null | Value::Bool(_) => Ok(()),
        }
    }

    fn check_fields(&self, schema: &Value, object: &Value) -> Result<()> {
        for name in items(&schema["required"]).filter_map(Value::as_str) {
            ensure!(object.get(name).is_some(), "{name} is missing");
        }
        for (name, value) in entries(object) {
            match schema["properties"].get(name).or(schema.get("additionalProperties")) {
                None if schema.get("properties").is_none() => {}
                None | Some(Value::Bool(false)) => bail!("{name} is no field"),
                Some(field) => self.check_value(field, value).context(name.clone())?,
            }
        }
        Ok(())
    }

    /// A query has only text.
    fn typed(&self, schema: &Value, text: &str) -> Value {
        let schema = self.merged(schema);
        match schema["type"].as_str() {
            Some("array") => text.split(',').map(|it| self.typed(&schema["items"], it)).collect(),
            Some("string") => json!(text),
            _ => serde_json::from_str(text).unwrap_or_else(|_| json!(text)),
        }
    }

    /// One schema for all the parts of an `allOf`, so that each knows the others' fields.
    fn merged(&self, schema: &Value) -> Value {
        let schema = self.resolve(schema);
        let mut whole = schema.clone();
        for part in items(&schema["allOf"]).map(|part| self.merged(part)) {
            for (keyword, value) in entries(&part) {
                match (&mut whole[keyword], value.clone()) {
                    (Value::Object(fields), Value::Object(more)) => fields.extend(more),
                    (Value::Array(names), Value::Array(more)) => names.extend(more),
                    (held, value) => *held = value,
                }
            }
        }
        whole
    }

    fn resolve<'a>(&'a self, node: &'a Value) -> &'a Value {
        let Some(reference) = node["$ref"].as_str() else { return node };
        let target = self.0.pointer(reference.trim_start_matches('#'));
        self.resolve(target.unwrap_or_else(|| panic!("{reference} leads nowhere")))
    }
}

fn fits(template: &str, path: &str) -> bool {
    let mut segments = path.split('/');
    let mut fits = |part: &str| segments.next().is_some_and(|it| it == part || part.contains('{'));
    template.split('/').all(&mut fits) && segments.next().is_none()
}

fn within(schema: &Value, bounds: [&str; 2], measure: Option<f64>) -> Result<()> {
    let [least, most] = bounds.map(|bound| schema[bound].as_f64());
    ensure!(least <= measure && (most.is_none() || measure <= most), "it is out of range");
    Ok(())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

#[test]
fn each_departure_from_a_document_is_named() -> Result<()> {
    let document = Document(serde_saphyr::from_str(
        "
        components:
          Named: {required: [name], properties: {name: {type: string}}}
        paths:
          /vms/{id}:
            post:
              parameters: [{name: limit, in: query, schema: {type: integer, maximum: 9}}]
              requestBody:
                content:
                  application/json:
                    schema:
                      allOf:
                        - $ref: '#/components/Named'
                        - properties: {modes: {type: array, items: {enum: [fast]}}}",
    )?);
    let check = |path: &str, (name, value): (&str, &str), body| {
        document.check(&[Recording {
            method: "POST".into(),
            path: path.into(),
            query: vec![(name.into(), value.into())],
            content_type: Some("application/json".into()),
            json: Some(body),
        }])
    };
    let (limit, good) = (("limit", "9"), || json!({"name": "a", "modes": ["fast"]}));
    assert_eq!(check("/vms/a", limit, good())?, ["POST /vms/{id}".to_owned()].into());
    for (outcome, fault) in [
        (check("/vms/a/b", limit, good()), "no such operation"),
        (check("/vms/a", ("limit", "10"), good()), "limit: it is out of range"),
        (check("/vms/a", ("limits", "9"), good()), "limits is no parameter"),
        (check("/vms/a", limit, json!({})), "name is missing"),
        (check("/vms/a", limit, json!({"name": 1})), "name: 1 is not of type"),
        (check("/vms/a", limit, json!({"name": null})), "name: it may not be null"),
        (check("/vms/a", limit, json!({"name": "a", "mode": []})), "mode is no field"),
        (check("/vms/a", limit, json!({"name": "a", "modes": ["slow"]})), "is not in"),
    ] {
        let said = format!("{:#}", outcome.unwrap_err());
        assert!(said.contains(fault), "{said}");
    }
    Ok(())
}
