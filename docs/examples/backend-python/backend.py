"""Creates a workspace, runs a command in it, and prints a preview link for a browser."""

import argparse
import base64
import json
import sys
import time
from http import HTTPStatus
from typing import Any, TypedDict

import requests
from kubernetes import config
from kubernetes.client.api.custom_objects_api import CustomObjectsApi
from kubernetes.client.exceptions import ApiException
from nacl.public import PrivateKey, SealedBox

GROUP, VERSION = "sandyard.dev", "v1alpha1"
PATIENCE_SECONDS = 300


class Grant(TypedDict):
    """The token stays in the backend. Only links go to browsers."""

    url: str
    token: str
    links: dict[str, str]


class Receipt(TypedDict):
    status: str
    exitCode: int
    stdout: str
    stderr: str


class SandyardError(Exception):
    pass


class Sandyard:
    """Works in the namespace of the kubeconfig's current context."""

    def __init__(self) -> None:
        self.api = CustomObjectsApi(config.new_client_from_config())
        _, current = config.list_kube_config_contexts()
        self.namespace: str = current["context"].get("namespace", "default")

    def create_workspace(self, name: str, environment: str) -> None:
        """A workspace that has this name already is left as it is."""
        try:
            self._create("Workspace", {"name": name}, {"environmentRef": {"name": environment}})
        except ApiException as error:
            if error.status != HTTPStatus.CONFLICT:
                raise

    def access(self, workspace: str, scope: str, ttl: str) -> Grant:
        """Waits until the workspace is up, and wakes it if need be."""
        # Others may read the answer, so it is sealed to a key that never leaves this function.
        key = PrivateKey.generate()
        spec = {
            "workspaceRef": {"name": workspace},
            "publicKey": base64.b64encode(bytes(key.public_key)).decode(),
            "scopes": [scope],
            "ttl": ttl,
            "wake": True,
        }
        name = self._create("AccessRequest", {"generateName": "backend-"}, spec)
        sealed = base64.b64decode(self._answer(name))
        grant: Grant = json.loads(SealedBox(key).decrypt(sealed))
        return grant

    def _create(self, kind: str, metadata: object, spec: object) -> str:
        body = {
            "apiVersion": f"{GROUP}/{VERSION}",
            "kind": kind,
            "metadata": metadata,
            "spec": spec,
        }
        created: Any = self.api.create_namespaced_custom_object(
            GROUP, VERSION, self.namespace, f"{kind.lower()}s", body
        )
        return str(created["metadata"]["name"])

    def _answer(self, name: str) -> str:
        deadline = time.monotonic() + PATIENCE_SECONDS
        why = "The operator has not answered. Is it running?"
        while time.monotonic() < deadline:
            request: Any = self.api.get_namespaced_custom_object(
                GROUP, VERSION, self.namespace, "accessrequests", name
            )
            status = request["status"]
            if "sealed" in status:
                return str(status["sealed"])
            for condition in status.get("conditions", []):
                why = f"{condition['reason']}: {condition['message']}"
                if (condition["type"], condition["status"]) == ("Stalled", "True"):
                    raise SandyardError(f"Access was refused. {why}")
            time.sleep(0.25)
        raise SandyardError(f"Gave up waiting for access. {why}")


def run(grant: Grant, command: str) -> Receipt:
    response = requests.post(
        f"{grant['url']}/.sandyard/v1/exec",
        headers={"Authorization": f"Bearer {grant['token']}"},
        json={"command": command, "timeoutMs": 30_000},
        timeout=60,
    )
    if not response.ok:
        raise SandyardError(f"The agent answered {response.status_code}: {response.text}")
    receipt: Receipt = response.json()
    return receipt


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("workspace", "environment", "service", "command"):
        parser.add_argument(name)
    args = parser.parse_args()

    sandyard = Sandyard()
    sandyard.create_workspace(args.workspace, args.environment)

    receipt = run(sandyard.access(args.workspace, "exec", ttl="10m"), args.command)
    sys.stdout.write(receipt["stdout"])
    sys.stderr.write(receipt["stderr"])
    if receipt["status"] != "succeeded":
        raise SandyardError(f"The command ended with exit code {receipt['exitCode']}.")

    # A request of its own, since only a token for nothing but previews may outlast 10 minutes.
    preview = f"preview:{args.service}"
    print(sandyard.access(args.workspace, preview, ttl="8h")["links"][preview])


if __name__ == "__main__":
    try:
        main()
    except ApiException as error:
        sys.exit(f"Kubernetes answered {error.status}: {error.body}")
    except SandyardError as error:
        sys.exit(str(error))
