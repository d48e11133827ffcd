//! `kubectl apply -k`, and the roles that it shares with the chart, under real RBAC.

use anyhow::Result;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use sandyard_e2e::cluster::{Cluster, OPERATOR_NAMESPACE, Storage};
use sandyard_e2e::{eventually, install_tls, source_file, source_path};
use serde_json::{Value, json};

use crate::{CHART, run};

const OPERATOR: &str = "system:serviceaccount:sandyard:sandyard";
/// In the namespace `team`, each of these users has the ClusterRole of the same name.
const PEOPLE: [&str; 6] =
    ["sandyard-viewer", "view", "sandyard-user", "sandyard-editor", "edit", "admin"];

#[tokio::test]
async fn the_rendered_copy_is_what_the_chart_gives() -> Result<()> {
    let path = "charts/kustomize/operator/rendered.yaml";
    let command =
        format!("helm template sandyard {CHART} --namespace sandyard --set crds.install=false");
    let objects = serde_saphyr::from_multiple::<Value>;
    let (fresh, committed) = (run(&command).await?, source_file(path)?);
    assert!(objects(&fresh)? == objects(&committed)?, "run e2e/generate");
    Ok(())
}

#[tokio::test]
async fn it_installs_with_the_least_rights_and_uninstalls_without_loss() -> Result<()> {
    install_tls();
    let cluster = Cluster::bare(Storage::Scratch, None).await?;
    let _controllers = cluster.controllers("clusterrole-aggregation,deployment,replicaset").await?;
    let kustomize = async |verb: &str, folder| {
        cluster.kubectl(&[verb, "-k", &source_path(folder).to_string_lossy()], "").await
    };
    kustomize("apply", "charts/kustomize").await?;
    cluster.crds_in_force().await?;
    let own = cluster.tenant(OPERATOR_NAMESPACE).await?;
    eventually("the restricted level to admit both Pods", async || {
        Ok((own.list::<Pod>().await?.len() == 2).then_some(()))
    })
    .await?;

    cluster.tenant("team").await?;
    for role in PEOPLE {
        let (user, cluster_role) = (format!("--user={role}"), format!("--clusterrole={role}"));
        cluster
            .kubectl(&["create", "-nteam", "rolebinding", role, &cluster_role, &user], "")
            .await?;
    }
    eventually("the roles to aggregate", async || {
        let whole = may(&cluster, "admin", "team", "connect workspaces.sandyard.dev").await?
            && may(&cluster, "view", "team", "get workspaces.sandyard.dev").await?;
        Ok(whole.then_some(()))
    })
    .await?;
    people_have_their_rights_and_no_more(&cluster).await?;
    the_operator_has_no_more_than_it_needs(&cluster).await?;

    let lasting = ["get", "-oname", "crds,validatingadmissionpolicybindings,namespaces"];
    let before = cluster.kubectl(&lasting, "").await?;
    let deleted = kustomize("delete", "charts/kustomize/operator").await?;
    assert!(deleted.contains("deployment.apps"), "{deleted}");
    assert_eq!(cluster.kubectl(&lasting, "").await?, before);
    Ok(())
}

async fn people_have_their_rights_and_no_more(cluster: &Cluster) -> Result<()> {
    let (viewers, users, editors, nobody) = (&PEOPLE[..], &PEOPLE[2..], &PEOPLE[3..], &[][..]);
    for (action, allowed) in [
        ("list workspaces.sandyard.dev", viewers),
        ("watch goldenimages.sandyard.dev", viewers),
        ("create accessrequests.sandyard.dev", users),
        ("get goldenimages.sandyard.dev/log", users),
        ("connect workspaces.sandyard.dev", editors),
        ("patch workspaces.sandyard.dev", editors),
        ("create environments.sandyard.dev", editors),
        ("delete goldenimages.sandyard.dev", editors),
        ("patch workspaces.sandyard.dev/status", nobody),
        ("update accessrequests.sandyard.dev/status", nobody),
        ("patch providers.sandyard.dev", nobody),
    ] {
        for person in PEOPLE {
            let answer = may(cluster, person, "team", action).await?;
            assert_eq!(answer, allowed.contains(&person), "may {person} {action}?");
        }
    }
    Ok(())
}

async fn the_operator_has_no_more_than_it_needs(cluster: &Cluster) -> Result<()> {
    assert!(may(cluster, OPERATOR, OPERATOR_NAMESPACE, "list secrets").await?);
    for (namespace, action) in [
        ("team", "get secrets"),
        ("team", "get configmaps"),
        ("", "list secrets"),
        (OPERATOR_NAMESPACE, "update secrets"),
        (OPERATOR_NAMESPACE, "delete secrets"),
        (OPERATOR_NAMESPACE, "update leases.coordination.k8s.io"),
        (OPERATOR_NAMESPACE, "create pods"),
        ("team", "connect workspaces.sandyard.dev"),
        ("", "delete validatingadmissionpolicybindings.admissionregistration.k8s.io"),
    ] {
        assert!(
            !may(cluster, OPERATOR, namespace, action).await?,
            "it may {action} in {namespace}"
        );
    }
    Ok(())
}

/// `action` is `VERB RESOURCE[.GROUP][/SUBRESOURCE]`.
async fn may(cluster: &Cluster, user: &str, namespace: &str, action: &str) -> Result<bool> {
    let cut = |text: &str, at| {
        let (before, after) = text.split_once(at).unwrap_or((text, ""));
        (before.to_owned(), after.to_owned())
    };
    let (verb, rest) = cut(action, ' ');
    let (rest, subresource) = cut(&rest, '/');
    let (resource, group) = cut(&rest, '.');
    let attributes = json!({"namespace": namespace, "verb": verb, "group": group, "resource": resource, "subresource": subresource});
    let review =
        serde_json::from_value(json!({"spec": {"user": user, "resourceAttributes": attributes}}))?;
    let reviews = Api::<SubjectAccessReview>::all(cluster.client().clone());
    Ok(reviews.create(&Default::default(), &review).await?.status.is_some_and(|it| it.allowed))
}
