//! The admission policies. They decide who may get into a Workspace, since the API server alone
//! knows who is asking.

use k8s_openapi::api::admissionregistration::v1::{
    ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding,
};
use serde_json::{Value, json};

use crate::annotations::{REBUILD, RETRY};

/// The name of each policy, and of its binding.
pub const ACCESS: &str = "access.sandyard.dev";
pub const SECRETS: &str = "secrets.sandyard.dev";
pub const PROMOTION: &str = "promotion.sandyard.dev";

/// A dry run that gives a promotion this annotation is denied to everyone, which lets the operator
/// test the policy.
pub const PROBE: &str = "sandyard.dev/policy-probe";

/// The API server's CEL budget pays for about 28 authorization checks a request.
const MAX_CHECKED_SECRETS: usize = 16;

pub fn policies() -> [(ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding); 3] {
    [
        bound(ACCESS, &["CREATE"], &["accessrequests"], access()),
        bound(
            SECRETS,
            &["CREATE", "UPDATE"],
            &["workspaces", "environments", "goldenimages"],
            secrets(),
        ),
        bound(PROMOTION, &["CREATE", "UPDATE"], &["goldenimages"], promotion()),
    ]
}

fn bound(
    name: &str,
    operations: &[&str],
    resources: &[&str],
    mut spec: Value,
) -> (ValidatingAdmissionPolicy, ValidatingAdmissionPolicyBinding) {
    let rule = json!({"apiGroups": ["sandyard.dev"], "apiVersions": ["*"], "operations": operations, "resources": resources});
    spec["failurePolicy"] = json!("Fail");
    spec["matchConstraints"] = json!({"resourceRules": [rule]});
    let policy = json!({"metadata": {"name": name}, "spec": spec});
    let binding = json!({"metadata": {"name": name}, "spec": {"policyName": name, "validationActions": ["Deny"]}});
    (
        serde_json::from_value(policy).expect("it is a policy"),
        serde_json::from_value(binding).expect("it is a binding"),
    )
}

/// A false `asOwner` is denied even to an administrator, which lets the operator test the policy.
fn access() -> Value {
    json!({"validations": [
        {
            "expression": "!has(object.spec.asOwner) || (object.spec.asOwner.kind == 'User' \
                ? object.spec.asOwner.name == request.userInfo.username \
                : object.spec.asOwner.name in request.userInfo.groups)",
            "message": "spec.asOwner must be the caller, or one of the caller's groups",
            "reason": "Forbidden",
        },
        {
            "expression": format!(
                "!has(object.spec.workspaceRef) || has(object.spec.asOwner) || {}",
                may_connect("object.spec.workspaceRef.name")
            ),
            "messageExpression": "request.userInfo.username + ' needs the verb connect on workspace ' \
                + object.spec.workspaceRef.name + ', or to be among its owners and set spec.asOwner'",
            "reason": "Forbidden",
        },
        {
            "expression": "!has(object.spec.goldenImageRef) || authorizer.group('sandyard.dev').resource('goldenimages')\
                .subresource('log').namespace(request.namespace).name(object.spec.goldenImageRef.name).check('get').allowed()",
            "messageExpression": "request.userInfo.username + ' needs the verb get on goldenimages/log for ' \
                + object.spec.goldenImageRef.name",
            "reason": "Forbidden",
        },
    ]})
}

/// A promotion stops a Workspace and hands out its files, so it takes as much as getting in.
fn promotion() -> Value {
    let source = "object.spec.source.workspaceRef";
    let annotation = |of: &str, key: &str| format!("{of}.metadata.?annotations[?'{key}']");
    let changed =
        |key| format!("{} != {}", annotation("object", key), annotation("oldObject", key));
    let may_promote_anew = format!(
        "oldObject == null || object.spec != oldObject.spec || {} || {}",
        changed(REBUILD),
        changed(RETRY)
    );
    json!({
        "matchConditions": [{"name": "promotes", "expression": format!("has({source})")}],
        "validations": [
            {
                "expression": format!("!({may_promote_anew}) || {}", may_connect(&format!("{source}.name"))),
                "messageExpression": format!(
                    "request.userInfo.username + ' needs the verb connect on workspace ' + {source}.name + ' to promote it'"
                ),
                "reason": "Forbidden",
            },
            {
                "expression": format!("!(request.dryRun && {}.hasValue())", annotation("object", PROBE)),
                "message": format!("the annotation {PROBE} is the operator's test of this policy"),
                "reason": "Forbidden",
            },
        ],
    })
}

fn may_connect(workspace: &str) -> String {
    format!(
        "authorizer.group('sandyard.dev').resource('workspaces').namespace(request.namespace).name({workspace}).check('connect').allowed()"
    )
}

/// Whoever edits a spec that names a Secret can make a VM print it, and so must be able to read it.
fn secrets() -> Value {
    let may_get = |name: &str| {
        format!(
            "authorizer.group('').resource('secrets').namespace(request.namespace){name}.check('get').allowed()"
        )
    };
    let mut variables = vec![
        (
            "inputs".to_owned(),
            "request.kind.kind == 'GoldenImage' ? (has(object.spec.source.build) ? object.spec.source.build : object.spec.source) : object.spec"
                .to_owned(),
        ),
        ("named".to_owned(), secrets_in("variables.inputs")),
        // Whoever may edit a Workspace can get into it, and so already has what it had.
        (
            "known".to_owned(),
            format!(
                "request.kind.kind == 'Workspace' && oldObject != null ? {} : []",
                secrets_in("oldObject.spec")
            ),
        ),
        ("left0".to_owned(), "variables.named.filter(name, !(name in variables.known))".to_owned()),
    ];
    // One expression can afford only two checks, so the loop over the names is unrolled.
    let mut validations = Vec::new();
    for index in 0..MAX_CHECKED_SECRETS {
        let left = format!("variables.left{index}");
        variables.push((
            format!("left{}", index + 1),
            format!("{left}.filter(name, name != {left}[0])"),
        ));
        validations.push(json!({
            "expression": format!("size({left}) == 0 || {}", may_get(&format!(".name({left}[0])"))),
            "messageExpression": format!("request.userInfo.username + ' needs the verb get on secret ' + {left}[0] + ' to name it here'"),
            "reason": "Forbidden",
        }));
    }
    validations.push(json!({
        "expression": format!("size(variables.left{MAX_CHECKED_SECRETS}) == 0"),
        "message": format!("naming more than {MAX_CHECKED_SECRETS} Secrets needs the verb get on all in the namespace"),
        "reason": "Forbidden",
    }));
    let variables: Vec<_> = variables
        .into_iter()
        .map(|(name, expression)| json!({"name": name, "expression": expression}))
        .collect();
    json!({
        "matchConditions": [
            {"name": "has-inputs", "expression": "request.kind.kind != 'Workspace' || has(object.spec.env) || has(object.spec.envFrom)"},
            {"name": "spec-changed", "expression": "oldObject == null || object.spec != oldObject.spec"},
            {"name": "may-not-read-all", "expression": format!("!{}", may_get(""))},
        ],
        "variables": variables,
        "validations": validations,
    })
}

/// CEL for the names of the Secrets in something that has `env`, `envFrom` and `repository`.
fn secrets_in(inputs: &str) -> String {
    format!(
        "({inputs}.?env.orValue([]).map(it, it.?valueFrom.?secretKeyRef.?name.orValue('')) \
         + {inputs}.?envFrom.orValue([]).map(it, it.?secretRef.?name.orValue('')) \
         + [{inputs}.?repository.?secretRef.?name.orValue('')]).filter(name, name != '')"
    )
}
